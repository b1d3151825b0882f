#include "clients/cli/daemon_lease.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "clients/cli/command.h"
#include "clients/cli/environment.h"
#include "clients/cpp/admin.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

constexpr int kStepMs = 2;
constexpr int kStopPatienceMs = 10'000;
constexpr off_t kMaxLogBytes = 1 << 20;
// A socket's whole name must fit in 108 bytes.
constexpr size_t kMaxTemporaryFolderName = 60;

void SleepMs(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Whether a failure to attach means that no daemon is there, or one that is just leaving.
bool MeansNoDaemon(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return error == ENOENT || error == ECONNREFUSED || error == ECONNRESET || error == EIO;
}

// Leaves the terminal, and lets go of every descriptor, so that no pipeline waits for this process.
void Detach(int input, int output) {
  setsid();
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
}

void RemoveFolder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

std::vector<std::string> DaemonArguments(const DaemonOptions& options) {
  std::vector<std::string> arguments;
  for (const std::string& model : options.models) {
    arguments.insert(arguments.end(), {"--model", model});
  }
  if (options.shards != 0) {
    arguments.insert(arguments.end(), {"--shards", std::to_string(options.shards)});
  }
  if (!options.http.empty()) arguments.insert(arguments.end(), {"--http", options.http});
  if (!options.config.empty()) arguments.insert(arguments.end(), {"--config", options.config});
  if (options.wire) arguments.emplace_back("--wire");
  return arguments;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

bool ServesHttpAt(const v1::Server& server, const std::string& wanted) {
  if (!wanted.ends_with(":0")) return server.http_address() == wanted;
  return server.http_address().starts_with(wanted.substr(0, wanted.size() - 1));
}

}  // namespace

absl::StatusOr<std::unique_ptr<DaemonLease>> DaemonLease::Shared(const DaemonOptions& options) {
  auto lease = std::make_unique<DaemonLease>();
  VRNIC_ASSIGN_OR_RETURN(lease->runtime_dir_, PrepareRuntimeDir());
  VRNIC_RETURN_IF_ERROR(lease->Attach(options));
  VRNIC_RETURN_IF_ERROR(lease->CheckAgreement(options));
  return lease;
}

absl::StatusOr<std::unique_ptr<DaemonLease>> DaemonLease::Private(const DaemonOptions& options) {
  const char* chosen = getenv("TMPDIR");
  const bool usable = chosen && *chosen == '/' && strlen(chosen) <= kMaxTemporaryFolderName;
  std::string folder = std::string(usable ? chosen : "/tmp") + "/vrnic.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return SystemError("cannot make the folder " + folder);

  auto lease = std::make_unique<DaemonLease>();
  lease->private_ = true;
  lease->runtime_dir_ = folder;
  VRNIC_RETURN_IF_ERROR(lease->Start(options));
  lease->StartJanitor();
  VRNIC_RETURN_IF_ERROR(lease->Attach(options));
  return lease;
}

DaemonLease::~DaemonLease() {
  if (!private_) return;
  if (daemon_ != 0) {
    kill(daemon_, SIGTERM);
    const std::optional<int> status = Reap(kStopPatienceMs);
    if (!status) {
      kill(daemon_, SIGKILL);
      Reap(kStopPatienceMs);
    }
    if (status != 0) fprintf(stderr, "vrnic: vrnicd ended badly:\n%s\n", LogSinceStart().c_str());
  }
  RemoveFolder(runtime_dir_);
  if (janitor_ > 0) {
    kill(janitor_, SIGKILL);
    waitpid(janitor_, nullptr, 0);
  }
}

std::string DaemonLease::Obituary() {
  std::string line = "vrnicd has gone";
  if (const std::optional<int> status = Reap(/*patience_ms=*/500)) {
    line += absl::StrFormat(" (status %d)", *status);
  }
  line += ", and the command's RDMA devices with it";
  if (!private_ && access(log_file().c_str(), R_OK) == 0) line += "; see " + log_file();
  return line;
}

absl::Status DaemonLease::Attach(const DaemonOptions& options) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(ipc::kPatienceSeconds);
  while (std::chrono::steady_clock::now() < deadline) {
    auto attachment = ipc::Attachment::Open(runtime_dir_, /*share_memory=*/false);
    if (attachment.ok()) {
      attachment_ = *std::move(attachment);
      return absl::OkStatus();
    }
    if (!MeansNoDaemon(attachment.status())) return attachment.status();
    if (daemon_ == 0) VRNIC_RETURN_IF_ERROR(Start(options));

    const std::optional<int> status = Reap(kStepMs);
    if (!status) continue;
    // Another daemon has the folder and is starting or leaving; or ours has served and left.
    if (!private_ && (*status == abi::kExitFolderInUse || *status == 0)) {
      SleepMs(10 * kStepMs);
      continue;
    }
    return Error(EIO, "vrnicd did not start (status %d):\n%s", *status, LogSinceStart());
  }
  return Error(ETIMEDOUT, "no vrnicd answered in %s within %d s:\n%s", runtime_dir_,
               ipc::kPatienceSeconds, LogSinceStart());
}

absl::Status DaemonLease::Start(const DaemonOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const std::string program, InstalledFile("bin/vrnicd"));
  std::vector<std::string> arguments = DaemonArguments(options);
  arguments.insert(arguments.begin(), {program, "--runtime-dir", runtime_dir_, "--exit-when-idle"});

  const ipc::UniqueFd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  // Appended to, since a daemon that is starting at the same moment may have it open.
  const ipc::UniqueFd log(
      open(log_file().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!log.valid()) return SystemError("cannot write " + log_file());
  log_start_ = lseek(log.get(), 0, SEEK_END);
  if (log_start_ > kMaxLogBytes && ftruncate(log.get(), 0) == 0) log_start_ = 0;

  signal(SIGCHLD, SIG_DFL);  // Were it ignored, the daemon would leave no status.
  const auto prepare = [&, parent = getpid()] {
    if (private_) SignalWhenOrphaned(parent, SIGTERM);
    Detach(nothing.get(), log.get());
    unsetenv("LD_PRELOAD");
    std::ignore = chdir("/");
  };
  VRNIC_ASSIGN_OR_RETURN(daemon_, Spawn(arguments, prepare));
  return absl::OkStatus();
}

// The janitor removes a private folder if this process is killed before it can.
void DaemonLease::StartJanitor() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  const ipc::UniqueFd awaited(ends[0]);
  lifeline_.Reset(ends[1]);
  janitor_ = fork();
  if (janitor_ != 0) return;

  Detach(awaited.get(), open("/dev/null", O_WRONLY | O_CLOEXEC));
  pollfd daemon{.fd = static_cast<int>(syscall(SYS_pidfd_open, daemon_, 0)), .events = POLLIN};
  char nothing = 0;
  std::ignore = TEMP_FAILURE_RETRY(read(STDIN_FILENO, &nothing, 1));
  if (daemon.fd >= 0 && poll(&daemon, 1, kStopPatienceMs) == 0) {
    syscall(SYS_pidfd_send_signal, daemon.fd, SIGKILL, nullptr, 0);
  }
  RemoveFolder(runtime_dir_);
  _exit(0);
}

absl::Status DaemonLease::CheckAgreement(const DaemonOptions& options) const {
  if (DaemonArguments(options).empty()) return absl::OkStatus();
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect(runtime_dir_));
  VRNIC_ASSIGN_OR_RETURN(const v1::Server server, admin.GetServer());
  if (daemon_ != 0 && server.pid() == static_cast<uint32_t>(daemon_)) return absl::OkStatus();

  const DaemonOptions running{.models = {server.models().begin(), server.models().end()},
                              .shards = server.shards(),
                              .http = server.http_address(),
                              .wire = server.wire(),
                              .config = server.config_file()};
  if ((options.models.empty() || options.models == running.models) &&
      options.shards <= running.shards && (!options.wire || running.wire) &&
      (options.config.empty() || IsSameFile(options.config, running.config)) &&
      (options.http.empty() || ServesHttpAt(server, options.http))) {
    return absl::OkStatus();
  }
  return Error(EINVAL,
               "the vrnicd in %s runs with `%s`, not `%s`; leave these options out, or add "
               "--private for a daemon of your own",
               runtime_dir_, absl::StrJoin(DaemonArguments(running), " "),
               absl::StrJoin(DaemonArguments(options), " "));
}

std::optional<int> DaemonLease::Reap(int patience_ms) {
  for (int waited_ms = 0; daemon_ != 0; waited_ms += kStepMs) {
    int status = 0;
    if (waitpid(daemon_, &status, WNOHANG) == daemon_) {
      daemon_ = 0;
      return ShellStatus(status);
    }
    if (waited_ms >= patience_ms) break;
    SleepMs(kStepMs);
  }
  return std::nullopt;
}

std::string DaemonLease::LogSinceStart() const {
  std::ifstream log(log_file());
  std::ostringstream text;
  text << log.seekg(log_start_).rdbuf();
  return std::string(absl::StripAsciiWhitespace(text.str()));
}

}  // namespace vrnic::cli
