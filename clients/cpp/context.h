// An open device.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "clients/cpp/client.h"
#include "proto/abi/verbs.h"

namespace vrnic {

// Copies of a Context are the same context, which closes with the last of them and of its objects.
class Context {
 public:
  static absl::StatusOr<Context> Open(const Client& client, const std::string& device);

  // The device as it was when opened. Its identity and limits never change.
  const v1::Device& device() const;

  absl::StatusOr<v1::Device> QueryDevice() const;
  absl::StatusOr<v1::Port> QueryPort(uint32_t port) const;
  // ENODATA if the entry is empty.
  absl::StatusOr<v1::Gid> QueryGid(uint32_t port, uint32_t index) const;
  absl::StatusOr<uint16_t> QueryPkey(uint32_t port, uint32_t index) const;

  // The next asynchronous event, which needs no acknowledgement. ETIMEDOUT if none comes.
  absl::StatusOr<AsyncEvent> WaitForEvent(absl::Duration timeout) const;
  // Readable while an event waits.
  int event_fd() const;

 private:
  friend class CompletionChannel;
  friend class CompletionQueue;
  friend class Listener;
  friend class ProtectionDomain;
  friend class QueuePair;
  friend class XrcDomain;

  std::shared_ptr<internal::OpenDevice> open_;
};

}  // namespace vrnic
