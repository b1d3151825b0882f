#include "tests/native/daemon.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "proto/abi/runtime_dir.h"
#include "proto/ipc/unix_socket.h"
#include "tests/native/checks.h"

namespace vrnic::test {

pid_t StartProgram(const std::vector<std::string>& arguments, int input, int output, int errors) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  const pid_t pid = fork();
  if (pid < 0) Check(SystemError("cannot fork"));
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  execv(argv[0], argv.data());
  _exit(127);
}

Daemon::Daemon(const std::vector<std::string>& options) : runtime_dir_("/tmp/vrnic-test.XXXXXX") {
  if (mkdtemp(runtime_dir_.data()) == nullptr) Check(SystemError("cannot make a folder"));
  std::vector<std::string> arguments = {VRNICD_PATH, "--runtime-dir", runtime_dir_};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const ipc::UniqueFd log(
      open((runtime_dir_ + "/log").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  pid_ = StartProgram(arguments, STDIN_FILENO, log.get(), log.get());

  bool exited = false;
  const bool settled = Eventually([&] {
    exited = waitpid(pid_, nullptr, WNOHANG) == pid_;
    return exited || ipc::Connect(runtime_dir_.c_str(), abi::kAttachSocket, 1).valid();
  });
  if (settled && !exited) return;
  if (!exited) Kill();
  const std::string said = Log();
  std::filesystem::remove_all(runtime_dir_);
  throw std::runtime_error("vrnicd did not start:\n" + said);
}

Daemon::~Daemon() {
  Stop();
  if (testing::Test::HasFailure()) std::cerr << "vrnicd's log:\n" << Log();
  std::filesystem::remove_all(runtime_dir_);
}

void Daemon::Stop() {
  if (pid_ == 0) return;
  kill(pid_, SIGTERM);
  int status = 0;
  if (!Eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    ADD_FAILURE() << "vrnicd did not stop";
    Kill();
  }
  pid_ = 0;
  EXPECT_EQ(status, 0) << "is vrnicd's wait status";
}

void Daemon::Kill() {
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

std::string Daemon::Log() const {
  std::ostringstream text;
  text << std::ifstream(runtime_dir_ + "/log").rdbuf();
  return text.str();
}

}  // namespace vrnic::test
