// Where a daemon's sockets are. Needs only libc.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace vrnic::abi {

inline constexpr char kRuntimeDirVariable[] = "VRNIC_RUNTIME_DIR";
// The numbers of the `vrnic run` commands that a process is within, the innermost first.
inline constexpr char kRunVariable[] = "VRNIC_RUN";

inline constexpr char kControlSocket[] = "control.sock";  // gRPC.
inline constexpr char kAgentSocket[] = "agent.sock";      // Served by vrnic-agent.
inline constexpr char kAttachSocket[] = "attach.sock";    // Made last: it means "ready".

// In lib/, and as a copy in a runtime folder that is open to other users.
inline constexpr char kPreloadLibrary[] = "libvrnic-preload.so";

// vrnicd hands vrnic-agent its listening socket as this descriptor, so that connections wait
// while the agent restarts.
inline constexpr int kAgentListenerFd = 3;

// vrnicd's exit status when another daemon has the runtime folder.
inline constexpr int kExitFolderInUse = 3;

// Writes the runtime folder's name. Returns false if the default folder exists and is another
// user's: whoever listens there would be handed this process's memory.
inline bool FindRuntimeDir(char* name, size_t size) {
  const char* chosen = getenv(kRuntimeDirVariable);
  if (chosen != nullptr && *chosen != '\0') {
    snprintf(name, size, "%s", chosen);
    return true;
  }
  const char* per_user = getenv("XDG_RUNTIME_DIR");
  if (per_user != nullptr && *per_user != '\0' && access(per_user, W_OK) == 0) {
    snprintf(name, size, "%s/vrnic", per_user);
  } else {
    snprintf(name, size, "/tmp/vrnic-%u", geteuid());
  }
  struct stat info {};
  return lstat(name, &info) != 0 || (S_ISDIR(info.st_mode) && info.st_uid == geteuid());
}

}  // namespace vrnic::abi
