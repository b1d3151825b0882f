#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace vrnic::daemon {

// Walks the daemon's copy of a descriptor. Reading past its end gives zeros, and is remembered, so
// that a decoder checks once at the end.
class DescriptorReader {
 public:
  explicit DescriptorReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  template <typename Segment>
  Segment Peek() const {
    Segment segment{};
    if (sizeof segment <= remaining()) memcpy(&segment, &bytes_[offset_], sizeof segment);
    return segment;
  }

  template <typename Segment>
  Segment Take() {
    const auto segment = Peek<Segment>();
    Skip(sizeof segment);
    return segment;
  }

  void Skip(size_t bytes) {
    overran_ = overran_ || bytes > remaining();
    offset_ = overran_ ? bytes_.size() : offset_ + bytes;
  }

  size_t offset() const { return offset_; }
  size_t remaining() const { return bytes_.size() - offset_; }
  bool overran() const { return overran_; }

 private:
  std::span<const std::byte> bytes_;
  size_t offset_ = 0;
  bool overran_ = false;
};

}  // namespace vrnic::daemon
