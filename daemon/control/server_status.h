#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace vrnic::daemon {

// What GetServer says of how the daemon was set up. Safe to use from any thread.
class ServerStatus {
 public:
  struct Facts {
    std::string config_file;
    std::string state_dir;
    std::string http_address;
    std::string listen_address;
    uint32_t reloads = 0;
    std::string reload_error;
  };

  Facts Get() const {
    const std::lock_guard lock(mutex_);
    return facts_;
  }
  void Set(Facts facts) {
    const std::lock_guard lock(mutex_);
    facts_ = std::move(facts);
  }

 private:
  mutable std::mutex mutex_;
  Facts facts_;
};

}  // namespace vrnic::daemon
