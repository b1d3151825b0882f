#include "clients/preload/line_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "proto/ipc/unique_fd.h"

namespace vrnic::preload {

bool LineReader::Next(int fd, std::span<char> line) {
  for (size_t length = 0;;) {
    if (used_ == size_) {
      errno = 0;
      const ssize_t size = pread(fd, text_, sizeof text_, offset_);
      if (size <= 0) return false;
      offset_ += size;
      size_ = size;
      used_ = 0;
    }
    const char next = text_[used_++];
    if (next == '\n') {
      line[length] = '\0';
      return true;
    }
    if (length + 1 < line.size()) line[length++] = next;
  }
}

void LineReader::Rewind() {
  offset_ = 0;
  used_ = size_ = 0;
}

long ReadNumber(const char* path, const char* label) {
  const ipc::UniqueFd file(open(path, O_RDONLY | O_CLOEXEC));
  const size_t length = strlen(label);
  char line[64] = "";
  for (LineReader reader; reader.Next(file.get(), line);) {
    if (strncmp(line, label, length) == 0) return strtol(line + length, nullptr, 10);
  }
  return -1;
}

}  // namespace vrnic::preload
