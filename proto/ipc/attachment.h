// A process's standing as a client of a daemon, for programs that may use Abseil.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "proto/abi/attach.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::ipc {

// VRNIC_RUNTIME_DIR, or this user's default.
absl::StatusOr<std::string> DefaultRuntimeDir();

// The error for a socket there that gave `error`, with advice.
absl::Status NoDaemonIn(const std::string& runtime_dir, int error);

class Attachment {
 public:
  // With `share_memory`, the daemon can reach any memory that this process registers.
  static absl::StatusOr<std::unique_ptr<Attachment>> Open(const std::string& runtime_dir,
                                                          bool share_memory);

  absl::StatusOr<uint32_t> ShareSegment(int memfd);
  absl::StatusOr<UniqueFd> Claim(uint32_t ticket);
  absl::Status LendSockets();
  absl::StatusOr<uint32_t> LendFile(int fd);

  // At most abi::kMostNotes, while checked().
  absl::Status Tell(uint32_t context, std::span<const abi::Note> notes);

  bool checked() const { return welcome_.checked != 0; }
  uint32_t client_id() const { return welcome_.result; }
  std::string token() const { return welcome_.token; }
  int socket() const { return socket_.get(); }  // Hangs up when the daemon has gone.

 private:
  absl::StatusOr<uint32_t> Call(const abi::AttachRequest& request, std::span<const int> passed,
                                std::span<UniqueFd> received, std::span<const std::byte> body = {});

  std::mutex mutex_;
  UniqueFd socket_;
  abi::AttachReply welcome_;
};

}  // namespace vrnic::ipc
