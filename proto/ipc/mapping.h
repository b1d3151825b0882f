// An owning shared mapping of a descriptor.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "absl/status/statusor.h"

namespace vrnic::ipc {

class Mapping {
 public:
  // Maps the first `bytes` of `fd` for reading and writing.
  static absl::StatusOr<Mapping> Create(int fd, size_t bytes);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace vrnic::ipc
