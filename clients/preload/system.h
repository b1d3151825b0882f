// What the library uses in place of a runtime: its lock, its memory and its messages.
//
// It never calls malloc, whose pages it may be moving. Calls that map or copy pages go straight to
// the kernel, since UCX and the sanitizers would take them for the program's own.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace vrnic::preload {

// Holds the library's one lock. Like a system call, the code under it is not interrupted by a
// signal handler or by cancellation, and it leaves errno as it was. Everything in the library
// needs this, except where a comment says otherwise.
class Section {
 public:
  Section();
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section();

  // Whether this thread holds the lock, so that a hook has been reached from the library itself.
  static bool Entered();

  // Until the first Section there is no state to guard, so a fork can do without the lock and its
  // system calls. If this returns true, other threads' Sections wait until EndBareFork.
  static bool BeginBareFork();
  static void EndBareFork();

  // For the child of any fork.
  static void ForgetOtherThreads();

 private:
  sigset_t signals_;
  int cancellation_;
  int errno_;
};

// Runs `work` under the lock. It returns a result or a negative errno, as the kernel does, which
// this turns into libc's convention.
template <typename Work>
auto AsSystemCall(Work work) -> decltype(work()) {
  const auto result = [&] {
    const Section section;
    return work();
  }();
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// A range of addresses.
struct Span {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  size_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }
  bool Contains(uintptr_t address) const { return begin <= address && address < end; }
  Span Within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  bool Overlaps(Span other) const { return !Within(other).empty(); }
  bool operator==(const Span&) const = default;
};

inline size_t PageSize() { return getpagesize(); }
inline uintptr_t PageFloor(uintptr_t address) { return address & ~(PageSize() - 1); }
inline uintptr_t PageCeiling(uintptr_t address) { return PageFloor(address + PageSize() - 1); }
inline Span PagesTouching(Span bytes) { return {PageFloor(bytes.begin), PageCeiling(bytes.end)}; }
inline Span PagesInside(Span bytes) { return {PageCeiling(bytes.begin), PageFloor(bytes.end)}; }

inline constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// mmap and its kin. Those that return an address return 0 on failure.
uintptr_t MapPages(uintptr_t address, size_t size, int protection, int flags, int fd = -1,
                   uint64_t offset = 0);
uintptr_t RemapPages(Span pages, int flags, uintptr_t to);
void UnmapPages(Span pages);
void ProtectPages(Span pages, int protection);
bool AdvisePages(Span pages, int advice);

// mlock and munlock, and whether any of the pages is locked.
void LockPages(Span pages);
void UnlockPages(Span pages);
bool IsLocked(Span pages);

// Zeroed items that take memory only once they are touched. Null on failure.
template <typename T>
T* MapArray(size_t count) {
  return reinterpret_cast<T*>(
      MapPages(0, count * sizeof(T), kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
}
template <typename T>
void UnmapArray(T* items, size_t count) {
  const auto begin = reinterpret_cast<uintptr_t>(items);
  if (items != nullptr) UnmapPages({begin, begin + count * sizeof(T)});
}

// Between the library and an address that the program gave. False where the kernel says EFAULT.
bool CopyFromProgram(void* to, uint64_t address, size_t size);
bool CopyToProgram(uint64_t address, const void* from, size_t size);

// Objects whose memory is reused but never unmapped.
template <typename T>
class Pool {
 public:
  // Null if there is no memory.
  T* New() {
    if (free_ == nullptr) {
      Cell* cells = MapArray<Cell>(kCellsAtOnce);
      if (cells == nullptr) return nullptr;
      for (size_t i = 1; i < kCellsAtOnce; ++i) cells[i - 1].next = &cells[i];
      free_ = cells;
    }
    Cell* cell = free_;
    free_ = cell->next;
    return std::construct_at(reinterpret_cast<T*>(cell->item));
  }

  void Delete(T* item) {
    auto* cell = reinterpret_cast<Cell*>(item);
    cell->next = free_;
    free_ = cell;
  }

 private:
  struct Cell {
    alignas(T) std::byte item[sizeof(T)];
    Cell* next;
  };
  static constexpr size_t kCellsAtOnce = 256;

  Cell* free_ = nullptr;
};

// Writes one line to stderr. Needs no lock.
[[gnu::format(printf, 1, 2)]] void Complain(const char* format, ...);

// Returns `error`, and with VRNIC_EXPLAIN=1 writes the reason to stderr.
[[gnu::format(printf, 2, 3)]] int Refuse(int error, const char* format, ...);
// The latest such reason, once.
std::span<const char> TakeRefusal();

}  // namespace vrnic::preload
