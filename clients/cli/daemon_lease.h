// A hold on a running daemon, which is started if need be.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/ipc/attachment.h"

namespace vrnic::cli {

// What is empty or 0 is left to the daemon.
struct DaemonOptions {
  std::vector<std::string> models;
  uint32_t shards = 0;
  std::string http;
  bool wire = false;
  std::string config;  // An absolute path.
};

class DaemonLease {
 public:
  // The daemon of the shared runtime folder. One that is started here ends with its last client.
  static absl::StatusOr<std::unique_ptr<DaemonLease>> Shared(const DaemonOptions& options);
  // A new daemon in a new folder. Both go with the lease, or with this process if it is killed.
  static absl::StatusOr<std::unique_ptr<DaemonLease>> Private(const DaemonOptions& options);

  ~DaemonLease();

  const std::string& runtime_dir() const { return runtime_dir_; }
  bool is_private() const { return private_; }
  uint32_t client() const { return attachment_->client_id(); }
  int socket() const { return attachment_->socket(); }  // Hangs up when the daemon has gone.

  // One line on the end of a daemon that has gone.
  std::string Obituary();

 private:
  absl::Status Attach(const DaemonOptions& options);
  absl::Status Start(const DaemonOptions& options);
  void StartJanitor();
  absl::Status CheckAgreement(const DaemonOptions& options) const;
  // The ShellStatus of the daemon that was started here, if it ends within the time.
  std::optional<int> Reap(int patience_ms);
  std::string log_file() const { return runtime_dir_ + "/vrnicd.log"; }
  std::string LogSinceStart() const;

  bool private_ = false;
  std::string runtime_dir_;
  pid_t daemon_ = 0;  // Our child, until it is reaped.
  pid_t janitor_ = 0;
  ipc::UniqueFd lifeline_;  // The janitor waits for this to close.
  off_t log_start_ = 0;
  std::unique_ptr<ipc::Attachment> attachment_;
};

}  // namespace vrnic::cli
