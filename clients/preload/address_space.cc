#include "clients/preload/address_space.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "clients/preload/descriptors.h"
#include "proto/abi/mapping_query.h"

namespace vrnic::preload {
namespace {

using abi::kQueryVma;
using abi::VmaQuery;

int maps_fd = -1;
int pagemap_fd = -1;
bool kernel_answers_queries = true;

int KeepOpen(int& keeper, const char* path) {
  if (keeper < 0) Keep(keeper, ipc::UniqueFd(open(path, O_RDONLY | O_CLOEXEC)));
  return keeper;
}

int Protection(bool readable, bool writable, bool executable) {
  return (readable ? PROT_READ : 0) | (writable ? PROT_WRITE : 0) | (executable ? PROT_EXEC : 0);
}

bool NamesPlainMemory(const char* name) {
  return *name == '\0' || strcmp(name, "[heap]") == 0 || strncmp(name, "[anon:", 6) == 0;
}

bool QueryVma(uintptr_t from, Vma& vma) {
  char name[128] = "";
  VmaQuery query{
      .address = from, .name_size = sizeof name, .name = reinterpret_cast<uintptr_t>(name)};
  if (ioctl(maps_fd, kQueryVma, &query) != 0) {
    query = {.address = from};  // Only a file has a name too long.
    if (errno != ENAMETOOLONG || ioctl(maps_fd, kQueryVma, &query) != 0) return false;
  }
  const auto has = [&](uint64_t flag) { return (query.flags & flag) != 0; };
  vma = {.pages = {query.begin, query.end},
         .protection = Protection(has(VmaQuery::kReadable), has(VmaQuery::kWritable),
                                  has(VmaQuery::kExecutable)),
         .shared = has(VmaQuery::kShared),
         .anonymous = query.inode == 0 && !has(VmaQuery::kShared) && NamesPlainMemory(name),
         .filesystem = makedev(query.major, query.minor),
         .inode = query.inode,
         .offset = query.offset};
  return true;
}

// Reads a number, and steps over the character that ends it.
uint64_t TakeNumber(char*& text, int base) {
  const uint64_t number = strtoull(text, &text, base);
  if (*text != '\0') ++text;
  return number;
}

// "begin-end rwxp offset major:minor inode name"
Vma ParseVma(char* line) {
  Vma vma;
  vma.pages.begin = TakeNumber(line, 16);
  vma.pages.end = TakeNumber(line, 16);
  vma.protection = Protection(line[0] == 'r', line[1] == 'w', line[2] == 'x');
  vma.shared = line[3] == 's';
  line += 4;
  vma.offset = TakeNumber(line, 16);
  const uint64_t major = TakeNumber(line, 16);
  vma.filesystem = makedev(major, TakeNumber(line, 16));
  vma.inode = TakeNumber(line, 10);
  vma.anonymous = vma.inode == 0 && !vma.shared && NamesPlainMemory(line + strspn(line, " "));
  return vma;
}

}  // namespace

VmaReader::VmaReader(uintptr_t from) : from_(from) {}

bool VmaReader::Next(Vma& vma) {
  if (!CanReadMappings()) return false;
  bool found = kernel_answers_queries && QueryVma(from_, vma);
  if (kernel_answers_queries && !found && errno != ENOENT) kernel_answers_queries = false;
  if (!kernel_answers_queries) found = NextFromText(vma);
  if (found) from_ = vma.pages.end;
  return found;
}

long VmaReader::Count() {
  long count = 0;
  for (Vma vma; CanReadMappings() && NextFromText(vma);) ++count;
  return count;
}

bool VmaReader::NextFromText(Vma& vma) {
  char line[160];
  for (bool reopened = false;; reopened = true) {
    while (text_.Next(maps_fd, line)) {
      vma = ParseVma(line);
      if (vma.pages.end > from_) return true;
    }
    if (errno != ESRCH || reopened) return false;
    Drop(maps_fd);  // The thread that opened it has ended.
    if (!CanReadMappings()) return false;
    text_.Rewind();
  }
}

// /proc/self is the main thread, which has no memory once it has called pthread_exit.
bool CanReadMappings() { return KeepOpen(maps_fd, "/proc/thread-self/maps") >= 0; }

bool FindVma(uintptr_t address, Vma& vma) {
  return VmaReader(address).Next(vma) && vma.pages.Contains(address);
}

Span FirstTouchedRun(Span pages) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  const int pagemap = KeepOpen(pagemap_fd, "/proc/thread-self/pagemap");
  Span run{pages.end, pages.end};
  for (uintptr_t at = pages.begin; at < pages.end;) {
    uint64_t entries[128];
    const size_t count = std::min(std::size(entries), (pages.end - at) / PageSize());
    const size_t bytes = count * sizeof *entries;
    const auto offset = static_cast<off_t>(at / PageSize() * sizeof *entries);
    if (pread(pagemap, entries, bytes, offset) != static_cast<ssize_t>(bytes)) return pages;
    for (size_t i = 0; i < count; ++i, at += PageSize()) {
      if ((entries[i] & kPresentOrSwapped) != 0) {
        run.begin = std::min(run.begin, at);
      } else if (!run.empty()) {
        return {run.begin, at};
      }
    }
  }
  return run;
}

bool HasOtherThreads() {
  // A folder has two links of its own, and one for each folder in it.
  struct stat tasks;
  return stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != 3;
}

bool HasMappingsToSpare(bool recount) {
  static long answers_left = 0;
  static bool answer = false;
  if (--answers_left >= 0 && (answer || !recount)) return answer;

  constexpr long kUsualLimit = 65530;
  long limit = ReadNumber("/proc/sys/vm/max_map_count");
  if (limit <= 0) limit = kUsualLimit;
  const long count = VmaReader(0).Count();
  const long spare = limit - limit / 16 - count;
  // At four mappings a move, those until the next count take at most half of the sixteenth, or half
  // of what is spare. A longer count serves more moves, so that its cost for each stays the same.
  answers_left = std::max(limit / 128, std::min(count / 4, spare / 8));
  answer = spare > 0;
  return answer;
}

}  // namespace vrnic::preload
