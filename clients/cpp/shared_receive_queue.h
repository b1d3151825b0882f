// Receives that many QPs draw on.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "clients/cpp/completion_queue.h"
#include "clients/cpp/memory.h"
#include "clients/cpp/work.h"
#include "clients/cpp/xrc_domain.h"

namespace vrnic {
namespace internal {
class WorkQueue;
}  // namespace internal

struct SrqOptions {
  uint32_t max_wr = 64;
  uint32_t max_sge = 1;
  uint64_t cookie = 0;  // Names the SRQ in its events.
  // An XRC SRQ has both. It serves the receive QPs of that domain, and no others.
  const XrcDomain* xrc_domain = nullptr;
  const CompletionQueue* cq = nullptr;
};

class SharedReceiveQueue : public Object {
 public:
  struct Attributes {
    uint32_t max_wr = 0;
    uint32_t max_sge = 0;
    uint32_t limit = 0;  // 0 unless it is armed.
  };

  static absl::StatusOr<SharedReceiveQueue> Create(const ProtectionDomain& domain,
                                                   const SrqOptions& options = {});

  // Posts all the requests or none. ENOMEM if there is no room.
  absl::Status PostReceives(std::span<const ReceiveRequest> requests) const;
  absl::Status PostReceive(const ReceiveRequest& request) const {
    return PostReceives({&request, 1});
  }

  // Asks for one event, when fewer than `limit` receives remain.
  absl::Status ArmLimit(uint32_t limit) const;
  absl::StatusOr<Attributes> Query() const;
  // By which an XRC request names it.
  uint32_t number() const { return number_; }

 private:
  friend class QueuePair;

  std::shared_ptr<internal::WorkQueue> queue_;
  uint32_t number_ = 0;
};

}  // namespace vrnic
