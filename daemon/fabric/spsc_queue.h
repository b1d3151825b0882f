#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

namespace vrnic::daemon {

// A bounded queue for one producer and one consumer, with no lock and no allocation.
template <typename T, size_t kCapacity>
class SpscQueue {
 public:
  // For the producer.
  size_t room() const {
    return kCapacity -
           (pushed_.load(std::memory_order_relaxed) - popped_.load(std::memory_order_acquire));
  }
  // There must be room. Ordered before whatever the producer loads next.
  void Push(T item) {
    const size_t index = pushed_.load(std::memory_order_relaxed);
    items_[index % kCapacity] = std::move(item);
    pushed_.store(index + 1);
  }

  // For the consumer. Null if the queue is empty.
  const T* Front() const {
    const size_t index = popped_.load(std::memory_order_relaxed);
    return index == pushed_.load() ? nullptr : &items_[index % kCapacity];
  }
  void Pop() {
    const size_t index = popped_.load(std::memory_order_relaxed);
    items_[index % kCapacity] = T();
    popped_.store(index + 1, std::memory_order_release);
  }

 private:
  alignas(64) std::atomic<size_t> pushed_ = 0;
  alignas(64) std::atomic<size_t> popped_ = 0;
  alignas(64) std::array<T, kCapacity> items_;
};

}  // namespace vrnic::daemon
