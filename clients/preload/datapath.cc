#include "clients/preload/datapath.h"

#include <rdma/ib_user_verbs.h>

#include <ctime>

#include "clients/preload/client.h"
#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
constexpr int64_t kDaemonCheckNanoseconds = kNanosecondsPerSecond / 10;

// Other objects' handles follow the doorbell slots, and no card has this many of them all together.
constexpr size_t kMostSrqHandles = 1 << 25;

constinit std::atomic<int64_t> next_daemon_check = 0;
constinit thread_local bool posting_send = false;

int64_t Nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * kNanosecondsPerSecond + now.tv_nsec;
}

// Null if the program has closed the context's descriptor.
File* FileOf(const ibv_context* context) {
  File* file = FileAt(context->cmd_fd);
  return file != nullptr && file->datapath.provider.poll_cq != nullptr ? file : nullptr;
}

// Null too if no daemon serves the context.
const File* LiveFileOf(const ibv_context* context) {
  const File* file = FileOf(context);
  return file != nullptr && file->live() ? file : nullptr;
}

bool Narrates(const File& file) { return file.datapath.narrated != nullptr; }

// After an empty poll. False if no completion will ever come.
bool KeepWaiting(const File& file) {
  if (!file.live()) return false;
  file.datapath.doorbell.Idle();
  const int64_t now = Nanoseconds(CLOCK_MONOTONIC_COARSE);
  if (now >= next_daemon_check.load(std::memory_order_relaxed)) {
    next_daemon_check.store(now + kDaemonCheckNanoseconds, std::memory_order_relaxed);
    CheckDaemon();
  }
  return true;
}

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused) {
  const File* file = LiveFileOf(qp->context);
  if (file == nullptr) {
    *refused = requests;
    return EIO;
  }
  if (Narrates(*file)) [[unlikely]]
    NarrateSends(*file, *qp, requests);
  posting_send = true;
  const int error = file->datapath.provider.post_send(qp, requests, refused);
  posting_send = false;
  file->datapath.doorbell.Ring(qp->handle);
  if (error != 0) [[unlikely]]
    NarrateRefusal(*file, *qp, requests, *refused, error);
  return error;
}

int PostReceive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  const File* file = LiveFileOf(qp->context);
  if (file == nullptr) {
    *refused = requests;
    return EIO;
  }
  if (Narrates(*file)) [[unlikely]]
    NarrateReceives(*file, abi::Note::kReceive, qp->qp_num, requests);
  const int error = file->datapath.provider.post_recv(qp, requests, refused);
  file->datapath.doorbell.RingForReceive(qp->handle);
  if (error != 0) [[unlikely]]
    NarrateRefusal(*file, qp, qp->qp_num, requests, *refused, error);
  return error;
}

int PostSharedReceive(ibv_srq* srq, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  const File* file = LiveFileOf(srq->context);
  if (file == nullptr) {
    *refused = requests;
    return EIO;
  }
  if (Narrates(*file)) [[unlikely]]
    NarrateReceives(*file, abi::Note::kSharedReceive, srq->handle, requests);
  const int error = file->datapath.provider.post_srq_recv(srq, requests, refused);
  if (error != 0) [[unlikely]]
    NarrateRefusal(*file, nullptr, srq->handle, requests, *refused, error);
  uint32_t** records = file->datapath.srq_records;
  if (records == nullptr) return error;
  uint32_t posted = 0;
  for (const ibv_recv_wr* end = error != 0 ? *refused : nullptr; requests != end; ++posted) {
    requests = requests->next;
  }
  // Another thread may overtake this one, but its receives lie behind these in the ring.
  std::atomic_ref(*records[srq->handle]).fetch_add(posted);
  return error;
}

int BindWindow(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  const File* file = LiveFileOf(qp->context);
  if (file == nullptr) return EIO;
  const int error = Narrates(*file) ? NarrateBind(*file, qp, window, bind)
                                    : file->datapath.provider.bind_mw(qp, window, bind);
  file->datapath.doorbell.Ring(qp->handle);
  return error;
}

int ArmCq(ibv_cq* cq, int solicited_only) {
  const File* file = LiveFileOf(cq->context);
  if (file == nullptr) return EIO;
  const Datapath* datapath = &file->datapath;
  const int error = datapath->provider.req_notify_cq(cq, solicited_only);
  if (uint32_t* record = datapath->queues[cq->handle].arm_record) {
    std::atomic_ref(*record).fetch_or(solicited_only != 0 ? abi::kArmedForSolicited
                                                          : abi::kArmedForAny);
  }
  datapath->doorbell.RingNow(cq->handle);
  return error;
}

// What a daemon wrote before it stopped can still be polled.
int PollCq(ibv_cq* cq, int room, ibv_wc* completions) {
  const File* file = FileOf(cq->context);
  if (file == nullptr) return -EIO;
  const int count = file->datapath.provider.poll_cq(cq, room, completions);
  if (Narrates(*file) && count > 0) [[unlikely]]
    NarratePolled(*file, {completions, static_cast<size_t>(count)});
  return count != 0 || KeepWaiting(*file) ? count : -EIO;
}

int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
  const File* file = FileOf(cq->context);
  if (file == nullptr) return EIO;
  const int error = file->datapath.queues[cq->handle].start_poll(cq, attributes);
  if (Narrates(*file) && error == 0) [[unlikely]]
    NarratePolled(*file, cq);
  return error != ENOENT || KeepWaiting(*file) ? error : EIO;
}

// Only for a client that is being checked.
int NextPoll(ibv_cq_ex* cq) {
  const File* file = FileOf(cq->context);
  if (file == nullptr) return EIO;
  const int error = file->datapath.queues[cq->handle].next_poll(cq);
  if (error == 0) NarratePolled(*file, cq);
  return error;
}

int CompleteSends(ibv_qp_ex* qp) {
  const File* file = FileOf(qp->qp_base.context);
  if (file == nullptr) return EIO;
  if (!file->live()) {
    qp->wr_abort(qp);
    return EIO;
  }
  const int error = Narrates(*file) ? NarrateBuiltSends(*file, qp)
                                    : file->datapath.queues[qp->qp_base.handle].complete_sends(qp);
  file->datapath.doorbell.Ring(qp->qp_base.handle);
  return error;
}

// A provider may replace wr_complete whenever the QP changes state, so it is wrapped from here,
// under the provider's lock.
void StartSends(ibv_qp_ex* qp) {
  const File* file = FileOf(qp->qp_base.context);
  if (file == nullptr) return;
  WrappedQueue& functions = file->datapath.queues[qp->qp_base.handle];
  functions.start_sends(qp);
  if (qp->wr_complete != CompleteSends) {
    functions.complete_sends = std::exchange(qp->wr_complete, CompleteSends);
  }
}

// A card's clock is a register. Like the providers, this gives all its cycles in tv_nsec.
int QueryClock(ibv_context* context, ibv_values_ex* values) {
  const File* file = FileOf(context);
  if (file == nullptr) return EIO;
  if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0) return EINVAL;
  const auto mask = static_cast<int64_t>((uint64_t{1} << file->state.clock_bits) - 1);
  if (values->comp_mask != 0) values->raw_clock = {.tv_nsec = Nanoseconds(CLOCK_MONOTONIC) & mask};
  return 0;
}

// Whether the object at `address` is a queue of libibverbs on `file`. Each starts with its context.
ibv_context* ContextOfQueue(const File& file, uint64_t address) {
  uintptr_t context_address;
  ibv_context context;
  if (!CopyFromProgram(&context_address, address, sizeof context_address) ||
      !CopyFromProgram(&context, context_address, sizeof context) ||
      context.abi_compat != __VERBS_ABI_IS_EXTENDED || FileAt(context.cmd_fd) != &file) {
    return nullptr;
  }
  return reinterpret_cast<ibv_context*>(context_address);
}

// Another thread may be calling it, and must find the provider's own function kept.
template <typename Function>
void Wrap(Function*& function, Function* wrapper, Function*& kept) {
  if (function == nullptr || function == wrapper) return;
  kept = function;
  std::atomic_ref(function).store(wrapper, std::memory_order_release);
}

void WrapSrq(Datapath& datapath, ibv_context& context, uint32_t handle, uint32_t* record) {
  if (datapath.srq_records == nullptr) {
    datapath.srq_records = MapArray<uint32_t*>(kMostSrqHandles);
    if (datapath.srq_records == nullptr) return Complain("no memory to follow SRQs");
    context.ops.post_srq_recv = PostSharedReceive;
  }
  if (handle < kMostSrqHandles) datapath.srq_records[handle] = record;
}

}  // namespace

int OpenDatapath(Datapath& datapath, const abi::AgentAnswer& answer) {
  const uint32_t* ticket = answer.doorbell_tickets.begin();
  ipc::UniqueFd page;
  if (const int error = ClaimDescriptor(*ticket++, page)) return error;
  std::ranges::fill(datapath.doorbell.eventfds, -1);
  datapath.doorbell.page = reinterpret_cast<abi::DoorbellPage*>(
      MapPages(0, sizeof(abi::DoorbellPage), kReadWrite, MAP_SHARED, page.get()));
  if (datapath.doorbell.page == nullptr) return ENOMEM;

  for (int* keeper = datapath.doorbell.eventfds; ticket != answer.doorbell_tickets.end();) {
    ipc::UniqueFd eventfd;
    if (const int error = ClaimDescriptor(*ticket++, eventfd)) return error;
    if (!Keep(*keeper++, std::move(eventfd))) return EMFILE;
  }
  datapath.queues = MapArray<WrappedQueue>(abi::kDoorbellSlots);
  if (IsChecked()) {
    datapath.narrated = MapArray<NarratedQp>(abi::kDoorbellSlots);
    if (datapath.narrated == nullptr) return ENOMEM;
  }
  return datapath.queues != nullptr ? 0 : ENOMEM;
}

void CloseDatapath(Datapath& datapath) {
  if (datapath.doorbell.page == nullptr) return;
  for (int& keeper : datapath.doorbell.eventfds) Drop(keeper);
  UnmapArray(datapath.doorbell.page, 1);
  UnmapArray(datapath.queues, abi::kDoorbellSlots);
  UnmapArray(datapath.narrated, abi::kDoorbellSlots);
  UnmapArray(datapath.srq_records, kMostSrqHandles);
  datapath = {};
}

void WrapContext(ibv_context* context) {
  File* file = FileAt(context->cmd_fd);
  ibv_context_ops& ops = context->ops;
  if (file == nullptr || file->datapath.queues == nullptr) return;
  // `ops` cannot tell whether this has been done: the program may have wrapped the wrappers.
  if (file->datapath.provider.poll_cq != nullptr) return;
  file->datapath.provider = ops;
  ops.post_send = PostSend;
  ops.post_recv = PostReceive;
  if (Narrates(*file)) ops.post_srq_recv = PostSharedReceive;
  ops.bind_mw = BindWindow;
  ops.req_notify_cq = ArmCq;
  ops.poll_cq = PollCq;
  verbs_context* extended = verbs_get_ctx_op(context, query_rt_values);
  if (extended != nullptr && file->state.clock_bits != 0) extended->query_rt_values = QueryClock;
}

void WrapQueue(File& file, abi::ObjectId id, const abi::NewQueue& queue) {
  ibv_context* context = ContextOfQueue(file, queue.object);
  if (context == nullptr || file.datapath.queues == nullptr) return;
  WrapContext(context);
  auto* record = reinterpret_cast<uint32_t*>(queue.record);
  if (id.kind == abi::ObjectId::kSrq) return WrapSrq(file.datapath, *context, id.handle, record);
  if (id.handle >= abi::kDoorbellSlots) return;
  file.datapath.queues[id.handle] = {.to_wrap = queue.kind != abi::NewQueue::kPlain
                                                    ? reinterpret_cast<void*>(queue.object)
                                                    : nullptr,
                                     .arm_record = record};
  if (queue.kind == abi::NewQueue::kExtended) WrapExtendedQueue(file.datapath, id);
}

void WrapExtendedQueue(Datapath& datapath, abi::ObjectId id) {
  if (datapath.queues == nullptr || id.handle >= abi::kDoorbellSlots) return;
  WrappedQueue& queue = datapath.queues[id.handle];
  void* object = queue.to_wrap;
  if (object == nullptr) return;
  queue.to_wrap = nullptr;
  if (id.kind == abi::ObjectId::kCq) {
    auto* cq = static_cast<ibv_cq_ex*>(object);
    if (datapath.narrated != nullptr) Wrap(cq->next_poll, NextPoll, queue.next_poll);
    Wrap(cq->start_poll, StartPoll, queue.start_poll);
  } else {
    auto* qp = static_cast<ibv_qp_ex*>(object);
    if (datapath.narrated != nullptr) NarrateExtended(datapath.narrated[id.handle], *qp);
    Wrap(qp->wr_start, StartSends, queue.start_sends);
  }
}

void ForgetQueue(Datapath& datapath, abi::ObjectId id) {
  if (datapath.queues != nullptr && id.handle < abi::kDoorbellSlots) {
    datapath.queues[id.handle].to_wrap = nullptr;
  }
}

bool IsDoorbellWrite(int fd, const void* bytes, size_t size) {
  ib_uverbs_cmd_hdr header;
  if (!posting_send || FileAt(fd) == nullptr || size < sizeof header) return false;
  memcpy(&header, bytes, sizeof header);
  return header.command == IB_USER_VERBS_CMD_POST_SEND;
}

}  // namespace vrnic::preload
