// WQE signatures: a byte that brings the XOR of all a descriptor's bytes to a known value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace vrnic::daemon::mlx5 {

inline uint8_t XorOf(std::span<const std::byte> bytes) {
  std::byte sum{};
  for (const std::byte each : bytes) sum ^= each;
  return static_cast<uint8_t>(sum);
}

// libmlx5 keeps only six bits of the size, so of the longest descriptor it signs nothing.
inline bool IsSignedSend(std::span<const std::byte> descriptor) {
  constexpr size_t kUnsignedBytes = 1024;
  return descriptor.size() == kUnsignedBytes || XorOf(descriptor) == 0xff;
}

// A receive's signature also covers its queue's number, and the position of the first receive that
// was posted in the same call.
class ReceiveSignatures {
 public:
  void SetQueueNumber(uint32_t number) { number_ = XorOfNumber(number); }
  void Rewind() { call_ = slack_ = 0; }

  // For each receive in turn. `descriptor` ends with its last SGE; with `terminated` a mark
  // follows.
  bool Check(std::span<const std::byte> descriptor, uint16_t position, bool terminated) {
    // The mark, whose bytes come to 1, is covered only if the library has left out an empty SGE.
    const uint8_t slack = terminated ? 1 : 0;
    const uint8_t call = XorOf(descriptor) ^ 0xff ^ number_;
    if (((call ^ XorOfNumber(position)) & ~slack) != 0 &&
        ((call ^ call_) & ~(slack | slack_)) != 0) {
      return false;
    }
    call_ = call;
    slack_ = slack;
    return true;
  }

 private:
  static uint8_t XorOfNumber(uint32_t number) {
    return XorOf(std::as_bytes(std::span(&number, 1)));
  }

  uint8_t number_ = 0;
  uint8_t call_ = 0;   // What the previous receive had for a position,
  uint8_t slack_ = 0;  // and the bit of it that is in doubt.
};

}  // namespace vrnic::daemon::mlx5
