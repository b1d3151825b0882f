// A process's connection to a daemon, and memory that it shares with it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/object.h"
#include "vrnic/v1/types.pb.h"

namespace vrnic {

// Page-aligned memory that the daemon has mapped too, so that transfers are plain copies.
// Copies of a Buffer are the same memory, which stays for as long as one of them or a region does.
class Buffer {
 public:
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  friend class Client;

  std::shared_ptr<const internal::Block> block_;
  std::span<std::byte> bytes_;
};

// Copies of a Client are the same connection.
class Client {
 public:
  // Attaches to the daemon of `runtime_dir`; by default, that of VRNIC_RUNTIME_DIR or of this user.
  static absl::StatusOr<Client> Connect(std::string runtime_dir = "");

  // As Admin's lists show it.
  uint32_t id() const;

  // The devices of this process's network namespace.
  absl::StatusOr<std::vector<v1::Device>> ListDevices() const;

  // Zeroed memory, for regions of any of this client's contexts.
  absl::StatusOr<Buffer> Allocate(size_t bytes) const;

 private:
  friend class Context;

  std::shared_ptr<internal::Session> session_;
};

}  // namespace vrnic
