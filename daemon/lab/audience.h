#pragma once

#include <atomic>
#include <mutex>
#include <vector>

namespace vrnic::daemon {

// The readers of one kind of observation. Its lock guards their contents too, and nobody waits for
// anything while holding it.
template <typename Reader>
class Audience {
 public:
  // While it exists, the reader is given what it wants.
  class Seat {
   public:
    Seat(Audience& audience, Reader& reader) : audience_(audience), reader_(reader) {
      const std::lock_guard lock(audience_.mutex_);
      audience_.readers_.push_back(&reader_);
      audience_.present_ = true;
    }
    Seat(const Seat&) = delete;
    ~Seat() {
      const std::lock_guard lock(audience_.mutex_);
      std::erase(audience_.readers_, &reader_);
      audience_.present_ = !audience_.readers_.empty();
    }

    auto Take() {
      const std::lock_guard lock(audience_.mutex_);
      return reader_.Take();
    }

   private:
    Audience& audience_;
    Reader& reader_;
  };

  // Keeps `present` true while there is a reader.
  explicit Audience(std::atomic<bool>& present) : present_(present) {}

  bool present() const { return present_.load(std::memory_order_relaxed); }

  template <typename Visit>
  void ForEach(Visit visit) {
    if (!present()) return;
    const std::lock_guard lock(mutex_);
    for (Reader* reader : readers_) visit(*reader);
  }

 private:
  std::atomic<bool>& present_;
  std::mutex mutex_;
  std::vector<Reader*> readers_;
};

}  // namespace vrnic::daemon
