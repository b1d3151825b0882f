#pragma once

#include <optional>
#include <string>

#include "daemon/control/device_plan.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Keeps the devices that were made through the API, in state.json. With an empty path, it keeps
// nothing.
class StateFolder {
 public:
  // Makes it if need be, and locks it. A file that cannot be understood is an error, and stays.
  static absl::StatusOr<StateFolder> Take(const std::string& path);

  // What it had when it was taken.
  const DevicePlans& found() const { return found_; }

  // Keeps those of `plans` that were created. After a crash the file is the old one or the new one.
  // It refuses if something else has changed the file.
  absl::Status Save(const DevicePlans& plans);

 private:
  // Nothing if there is no file.
  absl::StatusOr<std::optional<std::string>> ReadText() const;
  absl::Status Replace(const std::string& text);

  std::string file_;
  ipc::UniqueFd folder_;
  std::optional<std::string> text_;  // Of the file, as it was last read or written.
  DevicePlans found_;
};

}  // namespace vrnic::daemon
