// An attached process, and all that it owns.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "daemon/control/cm_channels.h"
#include "daemon/control/inventory.h"
#include "daemon/control/lent_files.h"
#include "daemon/engine/hosted_context.h"
#include "daemon/lab/auditor.h"

namespace vrnic::daemon {

// A context whose shard is held for as long as this exists.
struct HeldContext {
  Context* operator->() const { return &context; }

  absl::StatusOr<EventsRead> Destroy(Object& object) const {
    if (auditor != nullptr && !object.in_use()) auditor->OnDestroying(object);
    return context.Destroy(
        object, [this](absl::FunctionRef<void()> blocking) { hold.StepAside(blocking); });
  }

  Shard::Hold hold;
  Context& context;
  Auditor* auditor;  // Null unless the client is being checked.
};

// The answer to a numbered call, kept so that a repeat of it has no second effect.
struct RememberedCall {
  std::string number;
  std::string method;
  absl::Status status;
  std::string response;
};

class Client {
 public:
  // `connection` is its attach socket, which stays open until End has returned.
  Client(ClientIdentity identity, std::shared_ptr<ClientMemory> memory, int connection,
         Inventory& inventory, Observatory& observatory);

  const ClientIdentity& identity() const { return identity_; }
  const std::shared_ptr<ClientMemory>& memory() const { return memory_; }
  Devices devices() const { return inventory_.DevicesOf(identity_.namespace_id); }
  Observatory& observatory() const { return observatory_; }
  // Null unless the client is being checked. It needs the call lock.
  Auditor* auditor() const { return auditor_.get(); }
  Account& account() const { return *identity_.account; }
  uint32_t context_count() const { return account().used(Quota::kContexts); }

  // Keeps a descriptor until the client claims it on the attach socket, and returns its ticket.
  uint32_t Offer(ipc::UniqueFd descriptor);
  absl::StatusOr<ipc::UniqueFd> Claim(uint32_t ticket);
  LentFiles& lent_files() { return lent_files_; }

  // A relay has a thread of the daemon's. So it is told to stop when the next begins, or the client
  // ends. Nothing if it has ended.
  std::optional<std::stop_token> BeginRelay();

  // Shuts its connection, whose thread then ends it.
  void HangUp();
  // Frees everything, after any call that is under way.
  void End();

  // A client's calls run one at a time. Nothing if it has ended. The rest needs this lock.
  std::optional<std::unique_lock<std::mutex>> BeginCall();

  absl::StatusOr<uint32_t> OpenContext(std::shared_ptr<HostedDevice> device,
                                       const RingFormat& format,
                                       HostedContext::Descriptors& descriptors);
  absl::Status CloseContext(uint32_t id);
  // A context whose device has been removed is good only for freeing.
  enum class Purpose : uint8_t { kUse, kFree };
  absl::StatusOr<HeldContext> Hold(uint32_t context_id, Purpose purpose = Purpose::kUse);
  CmChannels& cm_channels() { return cm_channels_; }
  RememberedCall& last_call() { return last_call_; }
  std::string& last_refusal() { return last_refusal_; }
  // What the call under way is about. Holding a context sets it, and taking it ends the call.
  void SetSubject(Subject subject) { subject_ = std::move(subject); }
  Subject TakeSubject() { return std::exchange(subject_, {.client = identity_}); }

 private:
  const ClientIdentity identity_;
  const std::shared_ptr<ClientMemory> memory_;
  Inventory& inventory_;
  Observatory& observatory_;
  std::unique_ptr<Auditor> auditor_;

  std::mutex attach_mutex_;
  int connection_;
  std::stop_source relay_;
  std::map<uint32_t, ipc::UniqueFd> offers_;
  uint32_t tickets_issued_ = 0;
  LentFiles lent_files_;

  std::mutex call_mutex_;
  bool ended_ = false;
  std::map<uint32_t, std::unique_ptr<HostedContext>> contexts_;
  std::vector<ipc::UniqueFd> closed_event_writers_;
  uint32_t contexts_opened_ = 0;
  CmChannels cm_channels_{identity_.id, identity_.namespace_id, identity_.uid};
  RememberedCall last_call_;
  std::string last_refusal_;
  Subject subject_{.client = identity_};
};

}  // namespace vrnic::daemon
