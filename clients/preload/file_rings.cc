#include "clients/preload/file_rings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>
#include <utility>

#include "clients/preload/client.h"
#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "proto/abi/attach.h"

namespace vrnic::preload {

struct FreeBlock {
  uintptr_t offset = 0;
  FreeBlock* next = nullptr;
};

namespace {

constinit Pool<FreeBlock> block_pool;

}  // namespace

int FileRings::Open(const File& file) {
  int fd = 0;
  while (fd < DescriptorLimit() && (FileAt(fd) != &file || FindFile(fd) != &file)) ++fd;
  struct stat info;
  if (fd == DescriptorLimit() || fstat(fd, &info) != 0) return EBADF;
  if (!Keep(fd_, ipc::UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)))) return EMFILE;
  unused_ = {abi::kFirstRingInFile, static_cast<uintptr_t>(info.st_size)};
  const int error = ShareSegment(fd_, segment_);
  if (error != 0) Drop(fd_);
  return error;
}

// Blocks are powers of two, and are never split or joined: what is not used of them costs nothing.
int FileRings::Allocate(const File& file, uint64_t size, Span& block) {
  if (fd_ < 0) {
    if (const int error = Open(file)) return error;
  }
  size = std::bit_ceil(std::clamp<uint64_t>(size, PageSize(), abi::kMaxSharedBytes));
  if (FreeBlock*& first = free_by_order_[std::countr_zero(size)]; first != nullptr) {
    block = {first->offset, first->offset + size};
    block_pool.Delete(std::exchange(first, first->next));
    return 0;
  }
  if (unused_.empty() || unused_.size() < size) {
    return Refuse(ENOMEM, "this context has no room for more rings");
  }
  block = {unused_.begin, unused_.begin + size};
  unused_.begin = block.end;
  return 0;
}

void FileRings::Free(Span block) {
  if (fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(block.begin),
                static_cast<off_t>(block.size())) != 0) {
    return;
  }
  FreeBlock*& first = free_by_order_[std::countr_zero(block.size())];
  if (FreeBlock* freed = block_pool.New()) {
    *freed = {block.begin, first};
    first = freed;
  }
}

void FileRings::Close(const File& file) {
  if (fd_ >= 0 && file.live()) WithdrawSegment(segment_);
  Drop(fd_);
  for (FreeBlock*& first : free_by_order_) {
    while (first != nullptr) block_pool.Delete(std::exchange(first, first->next));
  }
}

}  // namespace vrnic::preload
