// Reads and writes the fields of a header, one after another, in network order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vrnic::daemon {

// The caller has checked that there is room.
class BigEndianWriter {
 public:
  explicit BigEndianWriter(std::byte* start) : next_(start) {}

  template <size_t kBytes, typename Value>
  void Put(Value value) {
    for (size_t left = kBytes; left-- != 0;) {
      *next_++ = static_cast<std::byte>(static_cast<uint64_t>(value) >> 8 * left);
    }
  }

 private:
  std::byte* next_;
};

// The caller has checked that the bytes are there.
class BigEndianReader {
 public:
  explicit BigEndianReader(const std::byte* start) : next_(start) {}

  template <size_t kBytes, typename Value = uint32_t>
  Value Take() {
    uint64_t value = 0;
    for (size_t i = 0; i < kBytes; ++i) value = value << 8 | static_cast<uint8_t>(*next_++);
    return static_cast<Value>(value);
  }

 private:
  const std::byte* next_;
};

}  // namespace vrnic::daemon
