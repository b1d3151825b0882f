#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/engine/hosted_device.h"
#include "proto/ipc/mapping.h"

namespace vrnic::daemon {

// A context, with its doorbell joined to its device's shard. Opening and destroying one hold the
// shard by themselves.
class HostedContext {
 public:
  // What the client is to be given.
  struct Descriptors {
    ipc::UniqueFd doorbell_page;
    std::vector<ipc::UniqueFd> eventfds;
    ipc::UniqueFd async_events;
  };

  static absl::StatusOr<std::unique_ptr<HostedContext>> Open(std::shared_ptr<HostedDevice> device,
                                                             const ClientIdentity& client,
                                                             const RingFormat& format,
                                                             Descriptors& descriptors);

  explicit HostedContext(std::shared_ptr<HostedDevice> device) : device_(std::move(device)) {}
  // Once it returns, the daemon no longer touches the context's memory.
  ~HostedContext();

  HostedDevice& device() const { return *device_; }
  // Needs the shard held.
  Context& context() { return *context_; }

 private:
  std::shared_ptr<HostedDevice> device_;
  ipc::Mapping page_;
  std::vector<ipc::UniqueFd> eventfds_;  // By worker.
  std::optional<Context> context_;
  std::optional<Doorbell> doorbell_;
  uint64_t name_ = 0;
};

}  // namespace vrnic::daemon
