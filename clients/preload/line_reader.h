// Reads the text files of /proc without allocating.
#pragma once

#include <sys/types.h>

#include <span>

namespace vrnic::preload {

// Starts at the file's beginning, whatever the descriptor's offset.
class LineReader {
 public:
  // Cuts the line to fit. False at the end, where errno is 0, or on an error.
  bool Next(int fd, std::span<char> line);

  void Rewind();

 private:
  off_t offset_ = 0;
  size_t used_ = 0;
  size_t size_ = 0;
  char text_[2048];
};

// The number after `label` on the first line of the file that starts with it, or -1.
long ReadNumber(const char* path, const char* label = "");

}  // namespace vrnic::preload
