// What the tests of this folder share.
#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/hosts/loopback.h"

namespace vrnic::hosts {

inline const size_t kPage = getpagesize();

// Whether pages can be moved while other threads run.
bool HasUserfault();

// A mapping of its own, which cannot merge with its neighbours.
class Pages {
 public:
  explicit Pages(size_t count, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1)
      : size_(count * kPage),
        area_(static_cast<uint8_t*>(mmap(nullptr, size_ + 2 * kMargin, PROT_NONE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    Check(mmap(data(), size_, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == data(), "mmap");
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(area_, size_ + 2 * kMargin); }

  uint8_t* data() const { return area_ + kMargin; }
  Bytes all() const { return {data(), size_}; }
  Bytes part(size_t first, size_t count) const {
    return all().subspan(first * kPage, count * kPage);
  }

 private:
  static constexpr size_t kMargin = 1 << 20;

  size_t size_;
  uint8_t* area_;
};

inline void Fill(Bytes bytes, unsigned seed) {
  memcpy(bytes.data(), Pattern(bytes.size(), seed).data(), bytes.size());
}

inline bool Holds(Bytes bytes, unsigned seed) {
  return memcmp(bytes.data(), Pattern(bytes.size(), seed).data(), bytes.size()) == 0;
}

inline size_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

inline size_t CountMappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

// Runs `step` over and over in another thread, for as long as it lives.
class Background {
 public:
  template <typename Step>
  explicit Background(Step step)
      : thread_([step](const std::stop_token& stop) {
          while (!stop.stop_requested()) step();
        }) {}
  ~Background() {
    thread_ = {};
    // The kernel counts a thread for a moment after it has been joined.
    for (int tries = 0; tries < 100 && CountEntries("/proc/self/task") > 1; ++tries) usleep(100);
  }

 private:
  std::jthread thread_;
};

// Runs `body` in a child process, which fails if an expectation does.
template <typename Body>
pid_t StartChild(Body body) {
  fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  EXPECT_NO_THROW(body());
  fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

inline bool Succeeds(pid_t child) {
  int status = -1;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

}  // namespace vrnic::hosts
