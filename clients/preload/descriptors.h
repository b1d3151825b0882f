// Which of the process's descriptors concern the library: the program's RDMA files, and those that
// the library keeps for itself.
#pragma once

#include <atomic>

#include "proto/ipc/unique_fd.h"

namespace vrnic::preload {

struct File;

struct DescriptorSlot {
  std::atomic<File*> file;   // The program's descriptor of this file,
  std::atomic<int*> keeper;  // or the library's own, whose number is kept here.
};

inline constexpr unsigned kMaxDescriptors = 1 << 20;

// Null until the library has a descriptor to follow.
inline constinit std::atomic<DescriptorSlot*> descriptor_slots = nullptr;

// These three need no lock, and are safe in a signal handler.
inline DescriptorSlot* SlotOf(int fd) {
  DescriptorSlot* slots = descriptor_slots.load(std::memory_order_acquire);
  return slots != nullptr && static_cast<unsigned>(fd) < kMaxDescriptors ? &slots[fd] : nullptr;
}
inline File* FileAt(int fd) {
  const DescriptorSlot* slot = SlotOf(fd);
  return slot != nullptr ? slot->file.load(std::memory_order_acquire) : nullptr;
}
inline bool IsKept(int fd) {
  const DescriptorSlot* slot = SlotOf(fd);
  return slot != nullptr && slot->keeper.load(std::memory_order_relaxed) != nullptr;
}

// The slot of a descriptor that is about to be followed. Null if there can be none.
DescriptorSlot* MakeSlot(int fd);

// No slot at or above this has ever been used.
int DescriptorLimit();

// Makes `fd` the library's own: it gets a high number, which is stored in `keeper`, and the program
// can neither close nor replace it. On failure `keeper` is -1.
bool Keep(int& keeper, ipc::UniqueFd fd);

// Closes what `keeper` has, if anything.
void Drop(int& keeper);
void DropAllKept();

// Gives a kept descriptor another number, because the program wants this one.
bool Vacate(int fd);

}  // namespace vrnic::preload
