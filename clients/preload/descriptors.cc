#include "clients/preload/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

int descriptor_limit = 0;

// Programs count on getting the lowest free number, and select() needs those below FD_SETSIZE.
ipc::UniqueFd DuplicateHigh(int fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto floor = static_cast<int>(std::min<rlim_t>(limit.rlim_cur / 4 * 3, FD_SETSIZE));
  const int high = fcntl(fd, F_DUPFD_CLOEXEC, floor);
  return ipc::UniqueFd(high >= 0 ? high : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

bool KeepDuplicate(int& keeper, int fd) {
  ipc::UniqueFd high = DuplicateHigh(fd);
  DescriptorSlot* slot = MakeSlot(high.get());
  if (slot == nullptr) return false;
  slot->keeper = &keeper;
  keeper = high.Release();
  return true;
}

}  // namespace

DescriptorSlot* MakeSlot(int fd) {
  if (descriptor_slots == nullptr) descriptor_slots = MapArray<DescriptorSlot>(kMaxDescriptors);
  DescriptorSlot* slot = SlotOf(fd);
  if (slot != nullptr) descriptor_limit = std::max(descriptor_limit, fd + 1);
  return slot;
}

int DescriptorLimit() { return descriptor_limit; }

bool Keep(int& keeper, ipc::UniqueFd fd) {
  keeper = -1;
  return fd.valid() && KeepDuplicate(keeper, fd.get());
}

void Drop(int& keeper) {
  const int fd = std::exchange(keeper, -1);
  if (!IsKept(fd)) return;
  SlotOf(fd)->keeper = nullptr;
  close(fd);
}

void DropAllKept() {
  for (int fd = 0; fd < descriptor_limit; ++fd) {
    if (IsKept(fd)) Drop(*SlotOf(fd)->keeper);
  }
}

bool Vacate(int fd) {
  DescriptorSlot* slot = SlotOf(fd);
  if (!KeepDuplicate(*slot->keeper, fd)) return false;
  slot->keeper = nullptr;
  close(fd);
  return true;
}

}  // namespace vrnic::preload
