#include "clients/preload/move_policy.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>

#include <cstdlib>
#include <cstring>

namespace vrnic::preload {
namespace {

// These cache registrations: they round them out to pages that hold other data, and keep them
// after the memory has been freed.
constexpr const char* kRegistrationCaches[] = {"/libucm.", "/libfabric.", "/libopen-pal.",
                                               "/libmpi"};

// glibc puts a page or so of this below each thread's stack.
constexpr size_t kLargestStackGuard = 64 * 1024;

bool ObjectHas(const dl_phdr_info& object, const void* function) {
  for (int i = 0; i < object.dlpi_phnum; ++i) {
    const auto& header = object.dlpi_phdr[i];
    const uintptr_t begin = object.dlpi_addr + header.p_vaddr;
    if (header.p_type == PT_LOAD &&
        Span{begin, begin + header.p_memsz}.Contains(reinterpret_cast<uintptr_t>(function))) {
      return true;
    }
  }
  return false;
}

// Allocators other than glibc's count on MADV_DONTNEED to zero pages, which it does not do to
// shared ones.
int ObjectsToMoves(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  if (ObjectHas(*object, reinterpret_cast<void*>(malloc)) &&
      !ObjectHas(*object, reinterpret_cast<void*>(gnu_get_libc_version))) {
    return 1;
  }
  return std::ranges::any_of(kRegistrationCaches, [&](const char* name) {
    return strstr(object->dlpi_name, name) != nullptr;
  });
}

bool LooksLikeStack(const Vma& vma) {
  if (vma.pages.Contains(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)))) return true;
  Vma below;
  return FindVma(vma.pages.begin - 1, below) && below.anonymous && below.protection == PROT_NONE &&
         below.pages.size() <= kLargestStackGuard;
}

}  // namespace

MovePolicy CurrentMovePolicy() {
  const char* chosen = getenv("VRNIC_MEMORY");
  if (chosen == nullptr || *chosen == '\0') {
    return dl_iterate_phdr(ObjectsToMoves, nullptr) != 0 ? MovePolicy::kNever
                                                         : MovePolicy::kWhenSafe;
  }
  if (strcmp(chosen, "share") == 0) return MovePolicy::kAlways;
  static bool has_warned = false;
  if (strcmp(chosen, "copy") != 0 && !has_warned) {
    has_warned = true;
    Complain("VRNIC_MEMORY=%s is neither `copy` nor `share`; taking it as `copy`", chosen);
  }
  return MovePolicy::kNever;
}

bool IsOrdinaryMemory(const Vma& vma, Span pages) {
  return vma.anonymous && vma.protection == kReadWrite && !IsInUseByThisThread(pages) &&
         !IsLocked(pages) && !LooksLikeStack(vma);
}

bool IsInUseByThisThread(Span pages) {
  constexpr size_t kStackInUse = 16 * 1024;  // By the library, below this frame.
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return pages.Overlaps({frame - kStackInUse, frame + PageSize()}) ||
         pages.Contains(reinterpret_cast<uintptr_t>(&errno)) || pages.Contains(pthread_self());
}

}  // namespace vrnic::preload
