#include "clients/cli/preloadable.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstring>
#include <fstream>

#include "absl/strings/str_split.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::cli {
namespace {

std::string FindInPath(const std::string& command) {
  if (command.find('/') != std::string::npos) return command;
  const char* path = getenv("PATH");
  for (const absl::string_view folder : absl::StrSplit(path ? path : "/bin:/usr/bin", ':')) {
    std::string file = std::string(folder.empty() ? "." : folder) + "/" + command;
    struct stat info {};
    if (stat(file.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
        access(file.c_str(), X_OK) == 0) {
      return file;
    }
  }
  return "";
}

// What the kernel loads for `file`: a script's interpreter, or else the file itself.
std::string LoadedProgram(const std::string& file) {
  std::ifstream text(file);
  std::string interpreter;
  if (text.get() == '#' && text.get() == '!' && text >> interpreter) return interpreter;
  return file;
}

template <typename Record>
bool ReadAt(int fd, uint64_t offset, Record& record) {
  return pread(fd, &record, sizeof record, static_cast<off_t>(offset)) == sizeof record;
}

bool HasSoname(int fd, const ElfW(Phdr) & dynamic) {
  ElfW(Dyn) entry;
  for (uint64_t at = 0; at < dynamic.p_filesz && ReadAt(fd, dynamic.p_offset + at, entry);
       at += sizeof entry) {
    if (entry.d_tag == DT_SONAME) return true;
  }
  return false;
}

bool IsStatic(const std::string& file) {
  const ipc::UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  ElfW(Ehdr) header;
  if (!ReadAt(fd.get(), 0, header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phentsize != sizeof(ElfW(Phdr))) {
    return false;
  }
  for (size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment;
    if (!ReadAt(fd.get(), header.e_phoff + i * sizeof segment, segment)) return false;
    if (segment.p_type == PT_INTERP) return false;
    // The loader has no interpreter either, but it is a library too, and it does preload.
    if (segment.p_type == PT_DYNAMIC && HasSoname(fd.get(), segment)) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> PreloadObstacle(const std::string& command) {
  const std::string found = FindInPath(command);
  struct stat info {};
  if (stat(found.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  const std::string file = LoadedProgram(found);
  if (stat(file.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;

  if ((info.st_mode & S_ISUID) != 0 && info.st_uid != getuid()) return file + " is setuid";
  if ((info.st_mode & S_ISGID) != 0 && info.st_gid != getgid()) return file + " is setgid";
  if (getuid() != 0 && getxattr(file.c_str(), "security.capability", nullptr, 0) > 0) {
    return file + " has file capabilities";
  }
  if (IsStatic(file)) return file + " is statically linked";
  return std::nullopt;
}

}  // namespace vrnic::cli
