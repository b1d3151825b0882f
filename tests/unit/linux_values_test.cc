// proto/abi/verbs.h promises Linux's values and layouts. The installed headers are the judge.
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include <cstddef>

#include "proto/abi/verbs.h"

namespace vrnic {
namespace {

template <typename Ours>
constexpr bool Same(Ours ours, uint32_t linux_value) {
  return static_cast<uint32_t>(ours) == linux_value;
}

static_assert(Same(QpType::kRc, IBV_QPT_RC));
static_assert(Same(QpType::kUc, IBV_QPT_UC));
static_assert(Same(QpType::kUd, IBV_QPT_UD));
static_assert(Same(QpType::kXrcSend, IBV_QPT_XRC_SEND));
static_assert(Same(QpType::kXrcReceive, IBV_QPT_XRC_RECV));

static_assert(Same(QpState::kReset, IBV_QPS_RESET));
static_assert(Same(QpState::kInit, IBV_QPS_INIT));
static_assert(Same(QpState::kRtr, IBV_QPS_RTR));
static_assert(Same(QpState::kRts, IBV_QPS_RTS));
static_assert(Same(QpState::kSqd, IBV_QPS_SQD));
static_assert(Same(QpState::kSqError, IBV_QPS_SQE));
static_assert(Same(QpState::kError, IBV_QPS_ERR));

static_assert(Same(Access::kLocalWrite, IBV_ACCESS_LOCAL_WRITE));
static_assert(Same(Access::kRemoteWrite, IBV_ACCESS_REMOTE_WRITE));
static_assert(Same(Access::kRemoteRead, IBV_ACCESS_REMOTE_READ));
static_assert(Same(Access::kRemoteAtomic, IBV_ACCESS_REMOTE_ATOMIC));
static_assert(Same(Access::kBindWindow, IBV_ACCESS_MW_BIND));
static_assert(Same(Access::kZeroBased, IBV_ACCESS_ZERO_BASED));

static_assert(Same(Opcode::kWrite, IBV_WR_RDMA_WRITE));
static_assert(Same(Opcode::kWriteWithImmediate, IBV_WR_RDMA_WRITE_WITH_IMM));
static_assert(Same(Opcode::kSend, IBV_WR_SEND));
static_assert(Same(Opcode::kSendWithImmediate, IBV_WR_SEND_WITH_IMM));
static_assert(Same(Opcode::kRead, IBV_WR_RDMA_READ));
static_assert(Same(Opcode::kCompareSwap, IBV_WR_ATOMIC_CMP_AND_SWP));
static_assert(Same(Opcode::kFetchAdd, IBV_WR_ATOMIC_FETCH_AND_ADD));
static_assert(Same(Opcode::kLocalInvalidate, IBV_WR_LOCAL_INV));
static_assert(Same(Opcode::kBindWindow, IBV_WR_BIND_MW));
static_assert(Same(Opcode::kSendWithInvalidate, IBV_WR_SEND_WITH_INV));

static_assert(Same(Status::kLocalLengthError, IBV_WC_LOC_LEN_ERR));
static_assert(Same(Status::kLocalQpOperationError, IBV_WC_LOC_QP_OP_ERR));
static_assert(Same(Status::kLocalProtectionError, IBV_WC_LOC_PROT_ERR));
static_assert(Same(Status::kFlushed, IBV_WC_WR_FLUSH_ERR));
static_assert(Same(Status::kBindError, IBV_WC_MW_BIND_ERR));
static_assert(Same(Status::kBadResponse, IBV_WC_BAD_RESP_ERR));
static_assert(Same(Status::kLocalAccessError, IBV_WC_LOC_ACCESS_ERR));
static_assert(Same(Status::kRemoteInvalidRequest, IBV_WC_REM_INV_REQ_ERR));
static_assert(Same(Status::kRemoteAccessError, IBV_WC_REM_ACCESS_ERR));
static_assert(Same(Status::kRemoteOperationError, IBV_WC_REM_OP_ERR));
static_assert(Same(Status::kRetryExceeded, IBV_WC_RETRY_EXC_ERR));
static_assert(Same(Status::kRnrRetryExceeded, IBV_WC_RNR_RETRY_EXC_ERR));
static_assert(Same(Status::kRemoteAborted, IBV_WC_REM_ABORT_ERR));
static_assert(Same(Status::kGeneralError, IBV_WC_GENERAL_ERR));

static_assert(Same(EventType::kCqError, IBV_EVENT_CQ_ERR));
static_assert(Same(EventType::kQpFatal, IBV_EVENT_QP_FATAL));
static_assert(Same(EventType::kQpRequestError, IBV_EVENT_QP_REQ_ERR));
static_assert(Same(EventType::kQpAccessError, IBV_EVENT_QP_ACCESS_ERR));
static_assert(Same(EventType::kCommunicationEstablished, IBV_EVENT_COMM_EST));
static_assert(Same(EventType::kSendQueueDrained, IBV_EVENT_SQ_DRAINED));
static_assert(Same(EventType::kPathMigrated, IBV_EVENT_PATH_MIG));
static_assert(Same(EventType::kPathMigrationError, IBV_EVENT_PATH_MIG_ERR));
static_assert(Same(EventType::kDeviceFatal, IBV_EVENT_DEVICE_FATAL));
static_assert(Same(EventType::kPortActive, IBV_EVENT_PORT_ACTIVE));
static_assert(Same(EventType::kPortError, IBV_EVENT_PORT_ERR));
static_assert(Same(EventType::kSrqError, IBV_EVENT_SRQ_ERR));
static_assert(Same(EventType::kSrqLimitReached, IBV_EVENT_SRQ_LIMIT_REACHED));
static_assert(Same(EventType::kLastWqeReached, IBV_EVENT_QP_LAST_WQE_REACHED));
static_assert(Same(EventType::kGidChange, IBV_EVENT_GID_CHANGE));

static_assert(sizeof(CompletionEvent) == sizeof(ib_uverbs_comp_event_desc));
static_assert(sizeof(AsyncEvent) == sizeof(ib_uverbs_async_event_desc));
static_assert(offsetof(AsyncEvent, type) == offsetof(ib_uverbs_async_event_desc, event_type));
static_assert(kGrhBytes == sizeof(ibv_grh));

}  // namespace
}  // namespace vrnic
