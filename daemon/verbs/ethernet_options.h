// What a raw packet QP or a work queue is made with, besides what every QP has.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "proto/abi/ethernet.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

class Context;
class QueuePair;

constexpr bool CarriesFrames(QpType type) {
  return type == QpType::kRawPacket || type == QpType::kWorkQueue;
}

// Receive-side scaling: a hash of each frame chooses the work queue that takes it.
struct Rss {
  enum class Function : uint8_t { kToeplitz, kXor };

  Function function{};
  uint32_t fields = 0;  // HashFields.
  std::array<uint8_t, kToeplitzKeyBytes> key{};
  std::shared_ptr<const std::vector<QueuePair*>> queues;  // An IndirectionTable's.
};

// Each receive takes frame after frame, and each frame as many strides of it as it needs.
struct Striding {
  uint32_t log_strides = 0;
  uint32_t log_stride_bytes = 0;
  bool two_byte_shift = false;  // A frame starts that far in, which aligns its IP header.
};

absl::Status CheckVlanStripping(const Context& context);

struct EthernetOptions {
  absl::Status Check(const Context& context, QpType type) const;

  bool strip_vlan = false;
  // It takes frames that its own context sent: to the port's MAC, and to a group.
  bool loopback_unicast = false;
  bool loopback_multicast = false;
  std::optional<Striding> striding;
  std::shared_ptr<const Rss> rss;  // A QP with this has no queues of its own.
};

}  // namespace vrnic::daemon
