#include "daemon/memory/client_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "proto/abi/attach.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

bool IsOnFileSystem(int fd, decltype(statfs::f_type) magic) {
  struct statfs info {};
  return fstatfs(fd, &info) == 0 && info.f_type == magic;
}

// Any other file of /proc would be used with the daemon's credentials.
bool IsProcessFile(int fd, const char* name) {
  std::error_code error;
  const auto target = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), error);
  return target.filename() == name && IsOnFileSystem(fd, PROC_SUPER_MAGIC);
}

// All clients' segments together take at most a quarter of the daemon's address space and of its
// mappings. A small segment counts as the share of address space that a mapping is worth.
constexpr uint64_t kSegmentBudget = uint64_t{1} << 45;
constexpr uint64_t kLeastCharge = kSegmentBudget / 16384;
std::atomic<uint64_t> segments_charged = 0;

struct ChargedSegment {
  explicit ChargedSegment(uint64_t bytes) : charge(std::max(bytes, kLeastCharge)) {
    within_budget = (segments_charged += charge) <= kSegmentBudget;
  }
  ChargedSegment(const ChargedSegment&) = delete;
  ~ChargedSegment() { segments_charged -= charge; }

  uint64_t charge;
  bool within_budget;
  ipc::Mapping mapping;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ClientMemory>> ClientMemory::Create(ipc::UniqueFd descriptor,
                                                                   ipc::UniqueFd maps) {
  if (descriptor.valid() && !IsProcessFile(descriptor.get(), "mem")) {
    return Error(EINVAL, "the memory descriptor is not a /proc/PID/mem");
  }
  if (maps.valid() && !IsProcessFile(maps.get(), "maps")) {
    return Error(EINVAL, "the descriptor of the mappings is not a /proc/PID/maps");
  }
  return std::make_shared<ClientMemory>(std::move(descriptor), std::move(maps));
}

absl::StatusOr<uint32_t> ClientMemory::AddSegment(int memfd) {
  // A file that can shrink, or that can run out of huge pages, would kill the daemon with SIGBUS.
  constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  const int seals = fcntl(memfd, F_GET_SEALS);
  struct stat info {};
  if (seals < 0 || (seals & kSeals) != kSeals || !IsOnFileSystem(memfd, TMPFS_MAGIC) ||
      fstat(memfd, &info) != 0 || info.st_size == 0) {
    return Error(EINVAL, "a segment must be a memfd, not empty, and sealed against resizing");
  }
  const auto size = static_cast<uint64_t>(info.st_size);
  const std::lock_guard lock(mutex_);
  const size_t index = std::ranges::find_if(segments_, std::logical_not()) - segments_.begin();
  if (index == abi::kMaxSegments || size > abi::kMaxSharedBytes - shared_bytes_) {
    return Error(ENOMEM, "a client may share %d segments and %d GiB at most", abi::kMaxSegments,
                 abi::kMaxSharedBytes >> 30);
  }
  const auto segment = std::make_shared<ChargedSegment>(size);
  if (!segment->within_budget) return Error(ENOMEM, "vrnicd has no room to map another segment");
  VRNIC_ASSIGN_OR_RETURN(segment->mapping, ipc::Mapping::Create(memfd, size));
  if (index == segments_.size()) segments_.emplace_back();
  segments_[index] = {segment, &segment->mapping};
  shared_bytes_ += size;
  return index + 1;
}

absl::Status ClientMemory::RemoveSegment(uint32_t segment) {
  const std::lock_guard lock(mutex_);
  VRNIC_RETURN_IF_ERROR(CheckSegment(segment));
  // Otherwise a client could have the daemon map more than its share.
  if (segments_[segment - 1].use_count() != 1) {
    return Error(EBUSY, "a ring or a region still lies in segment %d", segment);
  }
  shared_bytes_ -= segments_[segment - 1]->bytes().size();
  segments_[segment - 1].reset();
  return absl::OkStatus();
}

absl::Status ClientMemory::CheckSegment(uint32_t segment) const {
  if (segment != 0 && segment <= segments_.size() && segments_[segment - 1] != nullptr) {
    return absl::OkStatus();
  }
  return Error(EINVAL, "this client has shared no segment %d", segment);
}

absl::StatusOr<SharedBytes> ClientMemory::Find(uint32_t segment, uint64_t offset,
                                               uint64_t length) const {
  const std::lock_guard lock(mutex_);
  VRNIC_RETURN_IF_ERROR(CheckSegment(segment));
  const std::span<std::byte> whole = segments_[segment - 1]->bytes();
  if (offset > whole.size() || length > whole.size() - offset) {
    return Error(EINVAL, "%d bytes at offset %d lie outside segment %d, which has %d", length,
                 offset, segment, whole.size());
  }
  return SharedBytes{whole.subspan(offset, length), segments_[segment - 1]};
}

bool ClientMemory::Read(ClientAddress from, std::span<std::byte> into) const {
  return CopiedAll(pread(descriptor_.get(), into.data(), into.size(), static_cast<off_t>(from)),
                   std::ssize(into));
}

bool ClientMemory::Write(ClientAddress to, std::span<const std::byte> bytes) const {
  return CopiedAll(pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(to)),
                   std::ssize(bytes));
}

bool ClientMemory::CopiedAll(ssize_t copied, ssize_t wanted) const {
  // An address that is merely unmapped gives EIO instead.
  if (copied == 0 && wanted != 0) vanished_ = true;
  return copied == wanted;
}

}  // namespace vrnic::daemon
