#include "daemon/formats/common.h"

#include <infiniband/mlx5dv.h>

#include <bit>

#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::Status Geometry::Check(const RingView& entries) const {
  const uint32_t stride = entries.stride();
  if (stride >= least_stride && stride <= most_stride &&
      (least_stride == most_stride || std::has_single_bit(stride)) &&
      entries.count() >= least_entries && entries.count() <= most_entries) {
    return absl::OkStatus();
  }
  return Error(EINVAL, "%s has %d to %d entries of %d to %d bytes, not %d of %d", ring,
               least_entries, most_entries, least_stride, most_stride, entries.count(), stride);
}

uint8_t SyndromeOf(Status status) {
  // Each library takes a syndrome that it does not know for a general error.
  constexpr uint8_t kGeneralError = 0x23;
  static constexpr Coding<Status> kSyndromes[] = {
      {0, Status::kSuccess},
      {MLX5_CQE_SYNDROME_WR_FLUSH_ERR, Status::kFlushed},
      {MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, Status::kLocalLengthError},
      {MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, Status::kLocalQpOperationError},
      {MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, Status::kLocalProtectionError},
      {MLX5_CQE_SYNDROME_MW_BIND_ERR, Status::kBindError},
      {MLX5_CQE_SYNDROME_BAD_RESP_ERR, Status::kBadResponse},
      {MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, Status::kLocalAccessError},
      {MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, Status::kRemoteInvalidRequest},
      {MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, Status::kRemoteAccessError},
      {MLX5_CQE_SYNDROME_REMOTE_OP_ERR, Status::kRemoteOperationError},
      {MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, Status::kRetryExceeded},
      {MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, Status::kRnrRetryExceeded},
      {MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, Status::kRemoteAborted},
  };
  return CodeFor(kSyndromes, status, kGeneralError);
}

uint8_t ReceiveCodeOf(Opcode opcode) {
  static constexpr Coding<Opcode> kKinds[] = {{1, Opcode::kSend},
                                              {0, Opcode::kWriteWithImmediate},
                                              {2, Opcode::kSendWithImmediate},
                                              {3, Opcode::kSendWithInvalidate}};
  return CodeFor(kKinds, opcode, kKinds[0].code);
}

uint32_t TrailerOf(const Completion& completion) {
  return completion.opcode == Opcode::kSendWithInvalidate
             ? static_cast<uint32_t>(completion.invalidated)
             : be32toh(completion.immediate);
}

}  // namespace vrnic::daemon
