#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Runs vrnic-agent for as long as it exists, and starts it again whenever it ends.
class AgentKeeper {
 public:
  // The vrnic-agent beside this program; empty if there is none.
  static std::string FindProgram();

  AgentKeeper(std::string program, std::string runtime_dir, ipc::UniqueFd listener);
  ~AgentKeeper();

 private:
  void Keep();
  pid_t Spawn() const;

  std::string program_;
  std::string runtime_dir_;
  ipc::UniqueFd listener_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  pid_t agent_ = -1;
  std::thread thread_;
};

}  // namespace vrnic::daemon
