#include "clients/cli/doctor.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/answer.h"
#include "clients/cli/command.h"
#include "clients/cli/connection.h"
#include "clients/cli/daemon_lease.h"
#include "clients/cli/inspect.h"
#include "clients/cpp/context.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "proto/ipc/file.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

constexpr char kVerbsLibrary[] = "libibverbs.so.1";

absl::Status CheckLibrary(const char* name) {
  return dlopen(name, RTLD_LAZY) != nullptr ? absl::OkStatus() : Error(ENOENT, "%s", dlerror());
}

absl::Status CheckDescriptor(long descriptor, const char* what) {
  if (descriptor < 0) return SystemError(what);
  close(static_cast<int>(descriptor));
  return absl::OkStatus();
}

// Runs ProbeDevice in a new process. The error has what that printed.
absl::Status OpenPreloaded(const Variables& variables, const std::string& device) {
  const ipc::UniqueFd output(memfd_create("probe", MFD_CLOEXEC));
  signal(SIGCHLD, SIG_DFL);
  VRNIC_ASSIGN_OR_RETURN(const pid_t child, Spawn({"/proc/self/exe", "doctor"}, [&] {
                           for (const auto& [name, value] : variables)
                             setenv(name.c_str(), value.c_str(), 1);
                           setenv(kProbeVariable, device.c_str(), 1);
                           dup2(output.get(), STDERR_FILENO);
                           alarm(ipc::kPatienceSeconds);
                         }));
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status == 0) return absl::OkStatus();
  const std::string said = ReadSmallFile(absl::StrCat("/proc/self/fd/", output.get())).value_or("");
  if (said.empty()) return Error(EIO, "opening it ended with status %d", ShellStatus(status));
  return Error(EIO, "%s", absl::StrReplaceAll(absl::StripAsciiWhitespace(said), {{"\n", "; "}}));
}

class Examination {
 public:
  void Run() {
    if (!RemoteServer().empty()) return CheckRemote();
    CheckFiles();
    CheckKernel();
    const bool has_verbs =
        Note("libibverbs", CheckLibrary(kVerbsLibrary), "it is installed",
             "install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora)");
    Note("librdmacm", CheckLibrary("librdmacm.so.1"), "it is installed",
         "for rping and the like, install librdmacm1 (Debian, Ubuntu) or librdmacm (Fedora)",
         "warning");
    if (const std::optional<std::string> folder = FindDaemon(); folder && has_verbs)
      CheckDevices(*folder);
  }

  std::string Report(bool json) const {
    if (json) return FormatJson(findings_);
    std::string text;
    for (const Json& finding : findings_) {
      const auto field = [&](const char* key) { return finding[key].get<std::string>(); };
      absl::StrAppendFormat(&text, "%-8s %-15s %s\n", field("result"), field("check"),
                            field("detail"));
      if (!field("advice").empty())
        absl::StrAppendFormat(&text, "%24s %s\n", "to mend it:", field("advice"));
    }
    return text;
  }

  bool failed() const { return failed_; }

 private:
  bool Note(const std::string& check, const absl::Status& outcome, const std::string& if_ok,
            const std::string& advice, const std::string& otherwise = "failed") {
    failed_ = failed_ || (!outcome.ok() && otherwise == "failed");
    findings_.push_back({{"check", check},
                         {"result", outcome.ok() ? "ok" : otherwise},
                         {"detail", outcome.ok() ? if_ok : std::string(outcome.message())},
                         {"advice", outcome.ok() ? "" : advice}});
    return outcome.ok();
  }

  void CheckFiles() {
    absl::Status found = InstalledFile("bin/vrnicd").status();
    found.Update(InstalledFile("bin/vrnic-agent").status());
    found.Update(ClientVariables("").status());
    Note("files", found, "vrnicd, vrnic-agent and libvrnic-preload.so are there",
         "install vrnic again, keeping bin/ and lib/ together under a plain name");
  }

  void CheckKernel() {
    absl::Status usable =
        CheckDescriptor(open("/proc/self/mem", O_RDWR | O_CLOEXEC), "/proc/self/mem");
    usable.Update(
        CheckDescriptor(memfd_create("probe", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
    Note("kernel", usable, "it has /proc and memfds",
         "mount /proc, and allow memfd_create in the sandbox");
    Note("pidfds", CheckDescriptor(syscall(SYS_pidfd_open, getpid(), 0), "pidfd_open"),
         "the daemon can see a process end",
         "use Linux 5.3 or later, or a forked child keeps its parent's objects alive", "warning");
  }

  // The runtime folder of the daemon that runs, or else of one that is started for the moment.
  std::optional<std::string> FindDaemon() {
    const absl::StatusOr<std::string> folder = ipc::DefaultRuntimeDir();
    if (!Note("runtime folder", folder.status(), folder.value_or(""),
              absl::StrCat("set ", abi::kRuntimeDirVariable, " to a folder of your own"))) {
      return std::nullopt;
    }
    const absl::StatusOr<v1::Server> server = Describe(Admin::Connect(*folder));
    if (ErrnoOf(server.status()) != ECONNREFUSED && !absl::IsUnavailable(server.status())) {
      if (!CheckServer(server,
                       "have its owner share it with you: `sockets` in its configuration, "
                       "or --socket-access")) {
        return std::nullopt;
      }
      return *folder;
    }
    auto lease = DaemonLease::Private({});
    if (!Note("daemon", lease.status(), "none is running, and `vrnic run` can start one",
              "run vrnicd by hand to see why it does not start")) {
      return std::nullopt;
    }
    lease_ = *std::move(lease);
    return lease_->runtime_dir();
  }

  void CheckRemote() {
    CheckServer(
        Describe(ConnectAdmin()),
        "compare --server, --tls-ca and your credential with the daemon's `remote` settings");
  }

  static absl::StatusOr<v1::Server> Describe(const absl::StatusOr<Admin>& admin) {
    VRNIC_RETURN_IF_ERROR(admin.status());
    return admin->GetServer();
  }

  bool CheckServer(const absl::StatusOr<v1::Server>& server, const std::string& advice) {
    if (!Note("daemon", server.status(), "it answers", advice)) return false;
    Note("version",
         server->version() == VRNIC_VERSION
             ? absl::OkStatus()
             : Error(EPROTO, "vrnicd is %s, and vrnic is %s", server->version(), VRNIC_VERSION),
         VRNIC_VERSION, "restart vrnicd from the same installation", "warning");
    if (server->reloads() != 0) {
      Note("configuration",
           server->reload_error().empty() ? absl::OkStatus()
                                          : ErrnoError(EINVAL, server->reload_error()),
           "its last reload succeeded", "correct that, and send vrnicd SIGHUP again");
    }
    return true;
  }

  void CheckDevices(const std::string& folder) {
    const absl::StatusOr<Variables> variables = ClientVariables(folder);
    const absl::StatusOr<Client> client = Client::Connect(folder);
    auto devices = client.ok() ? client->ListDevices() : client.status();
    if (devices.ok() && devices->empty()) devices = Error(ENODEV, "the daemon has no device");
    if (!Note("attaching", devices.status(), "this process can attach, and has devices",
              "see vrnicd's log, or add a device with `vrnic device create mlx5`") ||
        !variables.ok()) {
      return;
    }
    for (const v1::Device& device : *devices) {
      const absl::Status native = Context::Open(*client, device.name()).status();
      if (!native.ok()) {
        Note(device.name(), native, "", "ask the daemon's owner for the use of it", "warning");
      } else if (const std::string provider = device.identity().provider(); !provider.empty()) {
        Note(device.name(), OpenPreloaded(*variables, device.name()),
             "libibverbs opens it with the provider " + provider,
             "install rdma-core's provider " + provider + ": ibverbs-providers (Debian, Ubuntu)");
      }
    }
  }

  Json findings_ = Json::array();
  bool failed_ = false;
  std::unique_ptr<DaemonLease> lease_;
};

}  // namespace

int Doctor(bool json) {
  Examination examination;
  examination.Run();
  const int status = Print(examination.Report(json));
  return examination.failed() ? kExitFailure : status;
}

int ProbeDevice(const char* name) {
  void* library = dlopen(kVerbsLibrary, RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) return kExitFailure;
  const auto list = reinterpret_cast<ibv_device** (*)(int*)>(dlsym(library, "ibv_get_device_list"));
  const auto open_device =
      reinterpret_cast<decltype(&ibv_open_device)>(dlsym(library, "ibv_open_device"));
  int count = 0;
  ibv_device** devices = list(&count);
  for (ibv_device* device : std::span(devices, devices == nullptr ? 0 : count)) {
    if (strcmp(device->name, name) != 0) continue;
    if (open_device(device) != nullptr) return 0;
    perror("ibv_open_device");
    return kExitFailure;
  }
  fputs("libibverbs does not list it\n", stderr);
  return kExitFailure;
}

}  // namespace vrnic::cli
