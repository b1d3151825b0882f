// Big-endian fields, one after another. The caller has checked the length.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vrnic::daemon {

class ByteWriter {
 public:
  explicit ByteWriter(std::byte* at) : at_(at) {}

  // `T` is an unsigned integer or an enum.
  template <typename T>
  ByteWriter& Put(T value) {
    for (size_t left = sizeof value; left-- != 0;) {
      *at_++ = static_cast<std::byte>(static_cast<uint64_t>(value) >> 8 * left);
    }
    return *this;
  }

 private:
  std::byte* at_;
};

class ByteReader {
 public:
  explicit ByteReader(const std::byte* at) : at_(at) {}

  template <typename T>
  T Take() {
    uint64_t value = 0;
    for (size_t left = sizeof(T); left != 0; --left) {
      value = value << 8 | static_cast<uint8_t>(*at_++);
    }
    return static_cast<T>(value);
  }

 private:
  const std::byte* at_;
};

}  // namespace vrnic::daemon
