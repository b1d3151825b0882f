#include "daemon/memory/copy_queue.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "daemon/memory/store.h"

namespace vrnic::daemon {
namespace {

bool MappingsAllow(const CopyJob& job) {
  const ClientMemory& memory = job.memory();
  ClientMappings::Area last;
  for (const Piece& piece : job.pieces) {
    if (!piece.on_demand ||
        memory.mappings().Allow(static_cast<uint64_t>(piece.address), piece.length,
                                job.kind != CopyJob::Kind::kRead, last)) {
      continue;
    }
    // A client that is exiting has no mappings either, and only a copy tells that apart.
    std::byte first;
    memory.Read(piece.address, {&first, 1});
    return false;
  }
  return true;
}

bool ReadPieces(CopyJob& job) {
  std::span<std::byte> into = job.gathered;
  if (into.empty()) into = *job.destination;
  for (const Piece& piece : job.pieces) {
    if (piece.mapped == nullptr && !job.memory().Read(piece.address, into.first(piece.length))) {
      return false;
    }
    into = into.subspan(piece.length);
  }
  return true;
}

bool WritePieces(const CopyJob& job) {
  std::span<const std::byte> rest = job.source.get().bytes;
  for (const Piece& piece : job.pieces) {
    const std::span<const std::byte> bytes = rest.first(piece.length);
    rest = rest.subspan(piece.length);
    if (piece.mapped != nullptr) {
      StoreInOrder(piece.mapped, bytes);
      continue;
    }
    // The kernel's copy keeps no order among its bytes, so the tail gets a call of its own.
    constexpr size_t kTail = sizeof(uint64_t);
    const size_t body =
        job.tail_last && rest.empty() && bytes.size() > kTail ? bytes.size() - kTail : 0;
    if (body != 0 && !job.memory().Write(piece.address, bytes.first(body))) return false;
    if (!job.memory().Write(piece.address + body, bytes.subspan(body))) return false;
  }
  return true;
}

// Atomic against the device's other operations, which is all that IBV_ATOMIC_HCA promises.
bool UpdateWord(CopyJob& job) {
  const ClientAddress address = job.pieces.front().address;
  static_assert(std::endian::native == std::endian::little, "a short word is a long one's start");
  const size_t bytes = job.atomic.bytes;
  job.original = 0;
  if (!job.memory().Read(address,
                         std::as_writable_bytes(std::span(&job.original, 1)).first(bytes))) {
    return false;
  }
  const uint64_t updated = job.atomic.Apply(job.original);
  return updated == job.original ||
         job.memory().Write(address, std::as_bytes(std::span(&updated, 1)).first(bytes));
}

}  // namespace

void CopyJob::Run() {
  if (std::ranges::any_of(regions, &Region::retired) || !MappingsAllow(*this)) {
    succeeded = false;
  } else if (kind == Kind::kRead) {
    succeeded = ReadPieces(*this);
  } else if (kind == Kind::kWrite) {
    succeeded = WritePieces(*this);
  } else {
    succeeded = UpdateWord(*this);
  }
}

std::shared_ptr<CopyJob> CopyQueue::Take() {
  while (next_ != jobs_.size()) {
    std::shared_ptr<CopyJob> job = std::move(jobs_[next_++]);
    if (next_ == jobs_.size()) {
      jobs_.clear();
      next_ = 0;
    }
    if (job->waiter == nullptr) continue;
    if (const auto stall = stalled_.find(&job->memory()); stall != stalled_.end()) {
      std::erase_if(stall->second, [](const auto& other) { return other->waiter == nullptr; });
      stall->second.push_back(std::move(job));
      continue;
    }
    running_ = &job->memory();
    return job;
  }
  return nullptr;
}

void CopyQueue::NoteStall() {
  stalled_.try_emplace(running_);
  ++running_->stalled_copies();
}

void CopyQueue::Finish(CopyJob& job) {
  if (const auto stall = stalled_.extract(&job.memory())) {
    --job.memory().stalled_copies();
    jobs_.insert(jobs_.begin() + static_cast<ptrdiff_t>(next_), stall.mapped().begin(),
                 stall.mapped().end());
  }
  const bool vanished = job.memory().vanished();
  job.regions.clear();
  job.source = {};
  // A dying client's QPs fall silent until they are freed, so that their peers get retry errors.
  if (vanished) return;
  job.state = CopyJob::State::kFinished;
  if (job.waiter != nullptr) job.waiter->OnCopyFinished();
}

}  // namespace vrnic::daemon
