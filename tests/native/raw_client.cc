#include "tests/native/raw_client.h"

#include "proto/ipc/attach_client.h"

namespace vrnic::test {
namespace {

constexpr uint32_t kRawEntries = 16;

}  // namespace

RawClient::RawClient(const Daemon& daemon)
    : attachment(Check(ipc::Attachment::Open(daemon.runtime_dir(), /*share_memory=*/true))),
      stub(v1::OpenChannel(daemon.runtime_dir())) {
  const ipc::UniqueFd memfd = ipc::CreateSealedMemory("raw", kSegmentBytes);
  memory_ = Check(ipc::Mapping::Create(memfd.get(), kSegmentBytes));
  segment_ = Check(attachment->ShareSegment(memfd.get()));

  v1::OpenContextRequest request;
  request.set_device("mlx5_0");
  request.set_ring_format("native");
  const v1::OpenContextResponse opened = Check(Call(&Verbs::OpenContext, request));
  context = opened.context();
  async_events = Check(attachment->Claim(opened.async_events_ticket()));
  doorbell_page_ = Check(ipc::Mapping::Create(
      Check(attachment->Claim(opened.doorbell_page_ticket())).get(), sizeof(abi::DoorbellPage)));
  doorbell.page = reinterpret_cast<abi::DoorbellPage*>(doorbell_page_.bytes().data());
  for (int i = 0; i < opened.doorbell_tickets_size(); ++i) {
    doorbell_fds_.push_back(Check(attachment->Claim(opened.doorbell_tickets(i))));
    doorbell.eventfds[i] = doorbell_fds_.back().get();
  }
  domain = Check(Call(&Verbs::AllocatePd, ContextRequest())).handle();
}

v1::ContextRef RawClient::ContextRequest() const {
  v1::ContextRef request;
  request.set_context(context);
  return request;
}

v1::ObjectRef RawClient::ObjectRequest(uint32_t handle) const {
  v1::ObjectRef request;
  request.set_context(context);
  request.set_handle(handle);
  return request;
}

v1::RegisterMrRequest RawClient::MrRequest() {
  v1::RegisterMrRequest request;
  request.set_context(context);
  request.set_pd(domain);
  v1::MemoryRange& memory = *request.mutable_memory();
  v1::SharedExtent& extent = *memory.add_shared();
  *extent.mutable_range() = TakePages(4096);
  extent.set_address(reinterpret_cast<uintptr_t>(&At<std::byte>(extent.range())));
  memory.set_address(extent.address());
  memory.set_iova(extent.address());
  memory.set_length(4096);
  return request;
}

v1::CreateCqRequest RawClient::CqRequest() {
  v1::CreateCqRequest request;
  request.set_context(context);
  *request.mutable_ring() = TakeRing(sizeof(abi::NativeCompletion), sizeof(abi::NativeCqRecord));
  return request;
}

v1::CreateQpRequest RawClient::QpRequest(uint32_t cq) {
  v1::CreateQpRequest request;
  request.set_context(context);
  request.set_pd(domain);
  request.set_type(v1::QP_TYPE_RC);
  request.set_send_cq(cq);
  request.set_receive_cq(cq);
  request.mutable_capacity()->set_max_send_wr(kRawEntries);
  request.mutable_capacity()->set_max_recv_wr(kRawEntries);
  request.mutable_capacity()->set_max_send_sge(1);
  request.mutable_capacity()->set_max_recv_sge(1);
  *request.mutable_send_ring() = TakeRing(128, sizeof(abi::NativeQueueRecord));
  *request.mutable_receive_ring() = TakeRing(32, sizeof(abi::NativeQueueRecord));
  return request;
}

v1::SharedRange RawClient::TakePages(uint64_t length) {
  v1::SharedRange range;
  range.set_segment(segment_);
  range.set_offset(taken_);
  range.set_length(length);
  taken_ += (length + 4095) / 4096 * 4096;
  return range;
}

v1::Ring RawClient::TakeRing(uint32_t stride, uint32_t record_bytes) {
  v1::Ring ring;
  *ring.mutable_entries() = TakePages(kRawEntries * stride);
  ring.set_stride(stride);
  *ring.mutable_record() = TakePages(record_bytes);
  return ring;
}

}  // namespace vrnic::test
