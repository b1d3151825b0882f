#include "daemon/control/client.h"

#include <poll.h>
#include <sys/socket.h>

namespace vrnic::daemon {
namespace {

// Both hold descriptors of the daemon's, which all clients share.
constexpr size_t kMostUnclaimed = 256;
constexpr size_t kMostContexts = 512;

}  // namespace

Client::Client(ClientIdentity identity, std::shared_ptr<ClientMemory> memory, int connection,
               Inventory& inventory, Observatory& observatory)
    : identity_(std::move(identity)),
      memory_(std::move(memory)),
      inventory_(inventory),
      observatory_(observatory),
      connection_(connection) {
  if (observatory.checks().Watches(identity_)) {
    auditor_ = std::make_unique<Auditor>(observatory.checks(), memory_);
  }
}

uint32_t Client::Offer(ipc::UniqueFd descriptor) {
  const std::lock_guard lock(attach_mutex_);
  if (offers_.size() == kMostUnclaimed) offers_.erase(offers_.begin());
  offers_[++tickets_issued_] = std::move(descriptor);
  return tickets_issued_;
}

absl::StatusOr<ipc::UniqueFd> Client::Claim(uint32_t ticket) {
  const std::lock_guard lock(attach_mutex_);
  auto offer = offers_.extract(ticket);
  if (!offer) return Error(ENOENT, "no descriptor waits under ticket %d", ticket);
  return std::move(offer.mapped());
}

std::optional<std::stop_token> Client::BeginRelay() {
  const std::lock_guard lock(attach_mutex_);
  if (connection_ < 0) return std::nullopt;
  std::exchange(relay_, {}).request_stop();
  return relay_.get_token();
}

void Client::HangUp() {
  const std::lock_guard lock(attach_mutex_);
  if (connection_ >= 0) shutdown(connection_, SHUT_RDWR);
}

void Client::End() {
  {
    const std::lock_guard lock(attach_mutex_);
    connection_ = -1;
    relay_.request_stop();
  }
  const std::lock_guard lock(call_mutex_);
  ended_ = true;
  if (auditor_ != nullptr) {
    for (const auto& [id, hosted] : contexts_) {
      const Shard::Hold hold(hosted->device().shard());
      auditor_->OnClosing(hosted->context(), "exited");
    }
  }
  cm_channels_.CloseAll();
  account().Subtract(Quota::kContexts, contexts_.size());
  contexts_.clear();
  lent_files_.Prune();
  closed_event_writers_.clear();
  inventory_.Leave(identity_.namespace_id);
}

std::optional<std::unique_lock<std::mutex>> Client::BeginCall() {
  std::unique_lock lock(call_mutex_);
  if (ended_) return std::nullopt;
  return lock;
}

absl::StatusOr<uint32_t> Client::OpenContext(std::shared_ptr<HostedDevice> device,
                                             const RingFormat& format,
                                             HostedContext::Descriptors& descriptors) {
  VRNIC_RETURN_IF_ERROR(inventory_.CheckUser(device->description().name, identity_.uid));
  VRNIC_RETURN_IF_ERROR(account().CheckRoom(Quota::kContexts));
  if (contexts_.size() == kMostContexts) {
    return Error(ENOMEM, "a client may have %d contexts open at most", kMostContexts);
  }
  VRNIC_ASSIGN_OR_RETURN(auto context,
                         HostedContext::Open(std::move(device), identity_, format, descriptors));
  contexts_[++contexts_opened_] = std::move(context);
  account().Add(Quota::kContexts);
  return contexts_opened_;
}

absl::Status Client::CloseContext(uint32_t id) {
  // On Linux a thread that waits for async events sleeps on when its context closes. So the writer
  // stays open for as long as the client has the other end.
  std::erase_if(closed_event_writers_, [](const ipc::UniqueFd& writer) {
    pollfd state{writer.get()};
    return poll(&state, 1, 0) > 0;
  });
  {
    VRNIC_ASSIGN_OR_RETURN(const HeldContext context, Hold(id, Purpose::kFree));
    if (auditor_ != nullptr) auditor_->OnClosing(context.context, "closed the device");
    if (closed_event_writers_.size() < kMostContexts) {
      closed_event_writers_.push_back(context->TakeEventWriter());
    }
  }
  contexts_.erase(id);
  lent_files_.Prune();
  account().Subtract(Quota::kContexts);
  return absl::OkStatus();
}

absl::StatusOr<HeldContext> Client::Hold(uint32_t context_id, Purpose purpose) {
  const auto found = contexts_.find(context_id);
  if (found == contexts_.end()) {
    return Error(EBADF, "this client has no open context %d", context_id);
  }
  HeldContext held{Shard::Hold(found->second->device().shard()), found->second->context(),
                   auditor_.get()};
  subject_ = Subject::Of(held.context);
  if (purpose == Purpose::kUse && held->device().removed()) {
    return Error(EIO, "%s has been removed; its objects can only be destroyed",
                 held->device().name());
  }
  return held;
}

}  // namespace vrnic::daemon
