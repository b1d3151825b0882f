#include "clients/cpp/context.h"

#include "clients/cpp/session.h"

namespace vrnic {
namespace {

absl::Status SetUpDoorbell(internal::OpenDevice& open, const v1::OpenContextResponse& opened) {
  ipc::Attachment& attachment = open.session->attachment();
  VRNIC_ASSIGN_OR_RETURN(const ipc::UniqueFd page, attachment.Claim(opened.doorbell_page_ticket()));
  VRNIC_ASSIGN_OR_RETURN(open.doorbell_page,
                         ipc::Mapping::Create(page.get(), sizeof(abi::DoorbellPage)));
  open.doorbell.page = reinterpret_cast<abi::DoorbellPage*>(open.doorbell_page.bytes().data());
  if (opened.doorbell_tickets_size() > std::ssize(open.doorbell.eventfds)) {
    return Error(EPROTO, "vrnicd has more workers than this libvrnic can wake");
  }
  for (const uint32_t ticket : opened.doorbell_tickets()) {
    VRNIC_ASSIGN_OR_RETURN(ipc::UniqueFd eventfd, attachment.Claim(ticket));
    open.doorbell.eventfds[open.doorbell_fds.size()] = eventfd.get();
    open.doorbell_fds.push_back(std::move(eventfd));
  }
  return absl::OkStatus();
}

v1::QueryTableRequest TableEntry(uint32_t port, uint32_t index) {
  v1::QueryTableRequest request;
  request.set_port(port);
  request.set_index(index);
  return request;
}

}  // namespace

absl::StatusOr<Context> Context::Open(const Client& client, const std::string& device) {
  v1::OpenContextRequest request;
  request.set_device(device);
  request.set_ring_format("native");
  VRNIC_ASSIGN_OR_RETURN(const v1::OpenContextResponse opened,
                         client.session_->Call(&internal::Verbs::OpenContext, request));
  Context context;
  context.open_ = std::make_shared<internal::OpenDevice>();
  internal::OpenDevice& open = *context.open_;
  open.session = client.session_;
  open.id = opened.context();
  open.device = opened.device();
  VRNIC_RETURN_IF_ERROR(SetUpDoorbell(open, opened));
  VRNIC_ASSIGN_OR_RETURN(open.async_events,
                         open.session->ClaimEvents(opened.async_events_ticket()));
  return context;
}

const v1::Device& Context::device() const { return open_->device; }

absl::StatusOr<v1::Device> Context::QueryDevice() const {
  return open_->Call(&internal::Verbs::QueryDevice);
}

absl::StatusOr<v1::Port> Context::QueryPort(uint32_t port) const {
  v1::QueryPortRequest request;
  request.set_port(port);
  return open_->Call(&internal::Verbs::QueryPort, request);
}

absl::StatusOr<v1::Gid> Context::QueryGid(uint32_t port, uint32_t index) const {
  return open_->Call(&internal::Verbs::QueryGid, TableEntry(port, index));
}

absl::StatusOr<uint16_t> Context::QueryPkey(uint32_t port, uint32_t index) const {
  VRNIC_ASSIGN_OR_RETURN(const v1::QueryPkeyResponse entry,
                         open_->Call(&internal::Verbs::QueryPkey, TableEntry(port, index)));
  return static_cast<uint16_t>(entry.pkey());
}

absl::StatusOr<AsyncEvent> Context::WaitForEvent(absl::Duration timeout) const {
  AsyncEvent event{};
  const absl::Status status =
      open_->session->ReadEvent(event_fd(), std::as_writable_bytes(std::span(&event, 1)), timeout);
  // A daemon that is killed cannot send its last event.
  if (ErrnoOf(status) == EIO && !open_->told_fatal.exchange(true)) {
    return AsyncEvent{.type = EventType::kDeviceFatal};
  }
  VRNIC_RETURN_IF_ERROR(status);
  if (event.type == EventType::kDeviceFatal) open_->told_fatal = true;
  return event;
}

int Context::event_fd() const { return open_->async_events.get(); }

}  // namespace vrnic
