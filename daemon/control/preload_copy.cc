#include "daemon/control/preload_copy.h"

#include <sys/statvfs.h>

#include <filesystem>

#include "proto/abi/runtime_dir.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::Status PublishPreloadLibrary(const std::string& runtime_dir) {
  namespace fs = std::filesystem;
  if (struct statvfs mount{};
      statvfs(runtime_dir.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return Error(EACCES, "%s is mounted noexec", runtime_dir);
  }
  // Running programs have the old copy mapped, so it is replaced and never written to.
  const fs::path copy = fs::path(runtime_dir) / abi::kPreloadLibrary;
  const fs::path draft = copy.string() + ".new";
  try {
    const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
    fs::remove(draft);
    fs::copy_file(prefix / "lib" / abi::kPreloadLibrary, draft);
    fs::permissions(draft, fs::perms{0444});
    fs::rename(draft, copy);
  } catch (const fs::filesystem_error& error) {
    return Error(error.code().value(), "%s", error.what());
  }
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
