#pragma once

#include <cstdint>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "daemon/verbs/numbers.h"

namespace vrnic::daemon {

// Gives objects numbers in rotation, so that a freed number stays dead until all the others have
// had their turn. The card's limits keep it from filling.
template <typename T>
class NumberTable {
 public:
  explicit NumberTable(uint32_t lowest, uint32_t bits = 24)
      : lowest_(lowest), end_((1U << bits) - 1), next_(lowest) {}

  // `mark` has bits above the table's own, which the number is to have too.
  uint32_t Add(T& object, uint32_t mark = 0) {
    while (true) {
      const uint32_t number = next_ | mark;
      next_ = next_ + 1 < end_ ? next_ + 1 : lowest_;
      if (!objects_.try_emplace(number, &object).second) continue;
      numbers_.insert(number);
      return number;
    }
  }
  void Remove(uint32_t number) {
    objects_.erase(number);
    numbers_.erase(number);
  }

  T* Find(uint32_t number) const {
    const auto found = objects_.find(number);
    return found == objects_.end() ? nullptr : found->second;
  }

  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }
  // In order, for a walk that stops and goes on later.
  const std::set<uint32_t>& numbers() const { return numbers_; }

 private:
  uint32_t lowest_;
  uint32_t end_;
  uint32_t next_;
  absl::flat_hash_map<uint32_t, T*> objects_;
  std::set<uint32_t> numbers_;
};

}  // namespace vrnic::daemon
