#include "daemon/control/agent_keeper.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <string_view>
#include <vector>

#include "proto/abi/runtime_dir.h"

namespace vrnic::daemon {

std::string AgentKeeper::FindProgram() {
  std::error_code error;
  const auto path =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("vrnic-agent");
  return !error && access(path.c_str(), X_OK) == 0 ? path.string() : "";
}

AgentKeeper::AgentKeeper(std::string program, std::string runtime_dir, ipc::UniqueFd listener)
    : program_(std::move(program)),
      runtime_dir_(std::move(runtime_dir)),
      listener_(std::move(listener)),
      thread_(&AgentKeeper::Keep, this) {}

AgentKeeper::~AgentKeeper() {
  {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    for (const int signal : {SIGTERM, SIGKILL}) {
      if (agent_ > 0) kill(agent_, signal);
      changed_.wait_for(lock, std::chrono::seconds(2), [this] { return agent_ <= 0; });
    }
  }
  thread_.join();
}

void AgentKeeper::Keep() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto started = std::chrono::steady_clock::now();
    const pid_t agent = agent_ = Spawn();
    if (agent > 0) {
      lock.unlock();
      // It is reaped only once `agent_` is cleared, so that the pid is never signalled after reuse.
      siginfo_t ending{};
      TEMP_FAILURE_RETRY(waitid(P_PID, agent, &ending, WEXITED | WNOWAIT));
      lock.lock();
      agent_ = -1;
      waitpid(agent, nullptr, 0);
      changed_.notify_all();
      if (stopping_) break;
      spdlog::warn("vrnic-agent ended with {} {}; starting it again",
                   ending.si_code == CLD_EXITED ? "status" : "signal", ending.si_status);
    }
    changed_.wait_until(lock, started + std::chrono::milliseconds(250),
                        [this] { return stopping_; });
  }
}

pid_t AgentKeeper::Spawn() const {
  const char* arguments[] = {program_.c_str(), "--runtime-dir", runtime_dir_.c_str(), nullptr};
  std::vector<char*> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);

  // posix_spawn cannot ask for the signal that ends the agent when the daemon is killed.
  const pid_t daemon = getpid();
  const pid_t child = _Fork();
  if (child != 0) return child;
  sigset_t none;
  sigemptyset(&none);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == daemon && setpgid(0, 0) == 0 &&
      sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
      dup2(listener_.get(), abi::kAgentListenerFd) >= 0 &&
      fcntl(abi::kAgentListenerFd, F_SETFD, 0) == 0) {
    execve(arguments[0], const_cast<char**>(arguments), environment.data());
  }
  _exit(127);
}

}  // namespace vrnic::daemon
