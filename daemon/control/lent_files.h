// The files that a client has passed on the attach socket, for its calls to name by ticket.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "daemon/verbs/lent_file.h"

namespace vrnic::daemon {

// Looking at a file can block, and so can letting go of it. So all that happens here, on the
// client's own threads and with no shard held.
class LentFiles {
 public:
  absl::StatusOr<uint32_t> Add(ipc::UniqueFd descriptor);
  // Each ticket is good once.
  absl::StatusOr<std::shared_ptr<const LentFile>> Take(uint32_t ticket);
  // Lets go of those that were taken, and that nothing holds any more.
  void Prune();

 private:
  struct Entry {
    std::shared_ptr<const LentFile> file;
    bool taken = false;
  };

  std::mutex mutex_;
  std::map<uint32_t, Entry> entries_;
  uint32_t tickets_issued_ = 0;
};

}  // namespace vrnic::daemon
