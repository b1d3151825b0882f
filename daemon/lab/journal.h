// The latest explanations. Safe to use from any thread.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/lab/subject.h"

namespace vrnic::daemon {

struct Explanation {
  enum class Kind : uint8_t { kError, kRefusal, kDrop, kFlush, kStall, kCount };

  Kind kind{};
  Subject subject;
  std::string cause;   // The name of the fault or the drop, or the verb.
  std::string status;  // Of the completion, or the name of the errno.
  std::string text;
  std::string summary;  // In general words, with no key or address.
  int64_t time = WallTime();
  uint64_t count = 1;
};

class Journal {
 public:
  // Of each kind, so that a flood of drops hides no error.
  static constexpr size_t kMostKept = 1024;

  // Repeats can be added to this without a lock.
  using Count = std::shared_ptr<std::atomic<uint64_t>>;

  // One that equals the last of its kind only adds to that one's count.
  Count Add(Explanation explanation);
  // The latest `most`, the oldest first.
  std::vector<Explanation> Recent(const Scope& scope, size_t most) const;

 private:
  struct Entry {
    Explanation explanation;
    std::atomic<uint64_t> count = 0;
  };

  mutable std::mutex mutex_;
  std::array<std::deque<std::shared_ptr<Entry>>, static_cast<size_t>(Explanation::Kind::kCount)>
      entries_;
};

}  // namespace vrnic::daemon
