// Numbers that could be confused with one another.
#pragma once

#include <cstdint>

namespace vrnic::daemon {

inline constexpr uint32_t kMask24 = 0xff'ffff;

enum class Qpn : uint32_t {};
inline constexpr Qpn kManagementQpn{1};
inline constexpr Qpn kMulticastQpn{kMask24};

// A local or remote key: a 24-bit index, then an 8-bit tag.
enum class Key : uint32_t {};

constexpr uint32_t IndexOf(Key key) { return static_cast<uint32_t>(key) >> 8; }
constexpr Key MakeKey(uint32_t index, uint8_t tag) { return Key{index << 8 | tag}; }

// A packet sequence number: 24 bits and circular, so there is no operator<.
class Psn {
 public:
  constexpr Psn() = default;
  constexpr explicit Psn(uint64_t raw) : raw_(static_cast<uint32_t>(raw) & kMask24) {}

  constexpr uint32_t raw() const { return raw_; }
  constexpr Psn operator+(uint32_t packets) const { return Psn(raw_ + packets); }
  constexpr Psn operator-(uint32_t packets) const { return Psn(raw_ - packets); }
  constexpr bool operator==(const Psn&) const = default;

  // Negative for the half of the circle that lies behind `base`.
  constexpr int32_t DistanceFrom(Psn base) const {
    return static_cast<int32_t>((raw_ - base.raw_) << 8) >> 8;
  }

 private:
  uint32_t raw_ = 0;
};

}  // namespace vrnic::daemon
