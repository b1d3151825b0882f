// The calls that take a path. RDMA's parts of /sys and /dev are looked up in the tree that the
// agent writes for this network namespace, so the host's own devices are never seen.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <type_traits>

#include "clients/preload/client.h"
#include "clients/preload/files.h"
#include "clients/preload/hook.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

constexpr char kDeviceFolder[] = "/dev/infiniband";
constexpr const char* kRedirectedFolders[] = {
    kDeviceFolder,
    "/sys/class/infiniband",
    "/sys/class/infiniband_cm",
    "/sys/class/infiniband_mad",
    "/sys/class/infiniband_verbs",
    "/sys/class/misc/rdma_cm",
};

// What follows `folder` in `path`, without leading slashes. Null if the path is not in the folder.
const char* PathWithin(const char* folder, const char* path) {
  for (; *folder != '\0'; ++folder) {
    if (*path++ != *folder) return nullptr;
    while (*folder == '/' && *path == '/') ++path;
  }
  if (*path != '\0' && *path != '/') return nullptr;
  while (*path == '/') ++path;
  return path;
}

bool IsRedirected(const char* path) {
  return path != nullptr && std::ranges::any_of(kRedirectedFolders, [&](const char* folder) {
           return PathWithin(folder, path) != nullptr;
         });
}

// With no daemon there is no device, and so no such file.
int FindInTree(const char* path, char (&found)[PATH_MAX]) {
  if (Attach() != 0) return -ENOENT;
  NewRequest(abi::AgentVerb::kSyncTree);
  if (const int error = AskAgent()) return -error;
  const int length =
      snprintf(found, sizeof found, "%s/%s%s", RuntimeDir(), LastReply().answer.text, path);
  return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

// Apart, so that other paths do not need the stack for it.
template <typename Call>
[[gnu::noinline]] auto CallInTree(const char* path, Call call) -> decltype(call(path)) {
  char found[PATH_MAX];
  if (AsSystemCall([&] { return FindInTree(path, found); }) == 0) return call(found);
  if constexpr (std::is_pointer_v<decltype(call(path))>) {
    return nullptr;
  } else {
    return -1;
  }
}

template <typename Call>
auto Redirect(const char* path, Call call) {
  return IsRedirected(path) ? CallInTree(path, call) : call(path);
}

template <typename Call>
int OpenPath(const char* path, int flags, Call open) {
  if (!IsRedirected(path)) return open(path);
  const char* device = PathWithin(kDeviceFolder, path);
  if (device != nullptr && *device != '\0' && (flags & (O_PATH | O_DIRECTORY)) == 0) {
    return AsSystemCall([&] { return OpenDevice(device, flags); });
  }
  if ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) {
    errno = EACCES;
    return -1;
  }
  return CallInTree(path, open);
}

template <typename Call>
FILE* OpenStream(const char* path, const char* mode, Call open) {
  if (!IsRedirected(path) || strpbrk(mode, "wa+") == nullptr) return Redirect(path, open);
  errno = EACCES;
  return nullptr;
}

mode_t ModeOf(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

using DirentFilter = int (*)(const dirent*);
using DirentOrder = int (*)(const dirent**, const dirent**);

}  // namespace

// Each of these has a parameter `path`, and `arguments` passes all its parameters on.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VRNIC_PATH_HOOK(result, name, parameters, arguments)                        \
  VRNIC_HOOK(result, name, parameters) {                                            \
    return Redirect(path, [&](const char* path) { return next_##name arguments; }); \
  }
#define VRNIC_STREAM_HOOK(name)                                                               \
  VRNIC_HOOK(FILE*, name, (const char* path, const char* mode)) {                             \
    return OpenStream(path, mode, [&](const char* path) { return next_##name(path, mode); }); \
  }
#define VRNIC_CHECKED_OPEN_HOOK(name, parameters, arguments)                               \
  VRNIC_HOOK(int, name, parameters) {                                                      \
    return OpenPath(path, flags, [&](const char* path) { return next_##name arguments; }); \
  }
#define VRNIC_OPEN_HOOK(name, parameters, arguments)                                       \
  VRNIC_HOOK(int, name, parameters) {                                                      \
    va_list rest;                                                                          \
    va_start(rest, flags);                                                                 \
    const mode_t mode = ModeOf(flags, rest);                                               \
    va_end(rest);                                                                          \
    return OpenPath(path, flags, [&](const char* path) { return next_##name arguments; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
VRNIC_OPEN_HOOK(open, (const char* path, int flags, ...), (path, flags, mode))
VRNIC_OPEN_HOOK(open64, (const char* path, int flags, ...), (path, flags, mode))
VRNIC_OPEN_HOOK(openat, (int at, const char* path, int flags, ...), (at, path, flags, mode))
VRNIC_OPEN_HOOK(openat64, (int at, const char* path, int flags, ...), (at, path, flags, mode))
VRNIC_CHECKED_OPEN_HOOK(__open_2, (const char* path, int flags), (path, flags))
VRNIC_CHECKED_OPEN_HOOK(__open64_2, (const char* path, int flags), (path, flags))
VRNIC_CHECKED_OPEN_HOOK(__openat_2, (int at, const char* path, int flags), (at, path, flags))
VRNIC_CHECKED_OPEN_HOOK(__openat64_2, (int at, const char* path, int flags), (at, path, flags))
VRNIC_STREAM_HOOK(fopen)
VRNIC_STREAM_HOOK(fopen64)

VRNIC_PATH_HOOK(int, stat, (const char* path, struct stat* info), (path, info))
VRNIC_PATH_HOOK(int, stat64, (const char* path, struct stat64* info), (path, info))
VRNIC_PATH_HOOK(int, lstat, (const char* path, struct stat* info), (path, info))
VRNIC_PATH_HOOK(int, lstat64, (const char* path, struct stat64* info), (path, info))
VRNIC_PATH_HOOK(int, fstatat, (int at, const char* path, struct stat* info, int flags),
                (at, path, info, flags))
VRNIC_PATH_HOOK(int, fstatat64, (int at, const char* path, struct stat64* info, int flags),
                (at, path, info, flags))
VRNIC_PATH_HOOK(int, statx, (int at, const char* path, int flags, unsigned mask, void* info),
                (at, path, flags, mask, info))
VRNIC_PATH_HOOK(int, access, (const char* path, int mode), (path, mode))
VRNIC_PATH_HOOK(int, eaccess, (const char* path, int mode), (path, mode))
VRNIC_PATH_HOOK(int, euidaccess, (const char* path, int mode), (path, mode))
VRNIC_PATH_HOOK(int, faccessat, (int at, const char* path, int mode, int flags),
                (at, path, mode, flags))
VRNIC_PATH_HOOK(ssize_t, getxattr, (const char* path, const char* key, void* to, size_t room),
                (path, key, to, room))
VRNIC_PATH_HOOK(ssize_t, lgetxattr, (const char* path, const char* key, void* to, size_t room),
                (path, key, to, room))
VRNIC_PATH_HOOK(ssize_t, listxattr, (const char* path, char* to, size_t room), (path, to, room))
VRNIC_PATH_HOOK(ssize_t, llistxattr, (const char* path, char* to, size_t room), (path, to, room))

VRNIC_PATH_HOOK(int, chdir, (const char* path), (path))
VRNIC_PATH_HOOK(DIR*, opendir, (const char* path), (path))
VRNIC_PATH_HOOK(int, scandir,
                (const char* path, dirent*** to, DirentFilter keep, DirentOrder order),
                (path, to, keep, order))
VRNIC_PATH_HOOK(int, scandir64,
                (const char* path, dirent*** to, DirentFilter keep, DirentOrder order),
                (path, to, keep, order))

VRNIC_PATH_HOOK(ssize_t, readlink, (const char* path, char* to, size_t room), (path, to, room))
VRNIC_PATH_HOOK(ssize_t, readlinkat, (int at, const char* path, char* to, size_t room),
                (at, path, to, room))
VRNIC_PATH_HOOK(ssize_t, __readlink_chk, (const char* path, char* to, size_t room, size_t size),
                (path, to, room, size))
VRNIC_PATH_HOOK(char*, __realpath_chk, (const char* path, char* to, size_t size), (path, to, size))
VRNIC_PATH_HOOK(char*, canonicalize_file_name, (const char* path), (path))

// Before glibc 2.36, RTLD_NEXT finds the oldest realpath, which cannot allocate its result.
VRNIC_HOOK(char*, realpath, (const char* path, char* to)) {
  if (to == nullptr) return Hook_canonicalize_file_name(path);
  return Redirect(path, [&](const char* found) { return next_realpath(found, to); });
}

// What programs built against a glibc older than 2.33 call.
VRNIC_EXPORT(int, __xstat, (int, const char* path, struct stat* info)) {
  return Hook_stat(path, info);
}
VRNIC_EXPORT(int, __xstat64, (int, const char* path, struct stat64* info)) {
  return Hook_stat64(path, info);
}
VRNIC_EXPORT(int, __lxstat, (int, const char* path, struct stat* info)) {
  return Hook_lstat(path, info);
}
VRNIC_EXPORT(int, __lxstat64, (int, const char* path, struct stat64* info)) {
  return Hook_lstat64(path, info);
}
VRNIC_EXPORT(int, __fxstatat, (int, int at, const char* path, struct stat* info, int flags)) {
  return Hook_fstatat(at, path, info, flags);
}
VRNIC_EXPORT(int, __fxstatat64, (int, int at, const char* path, struct stat64* info, int flags)) {
  return Hook_fstatat64(at, path, info, flags);
}
// clang-format on

}  // namespace vrnic::preload
