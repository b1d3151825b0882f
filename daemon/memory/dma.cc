#include "daemon/memory/dma.h"

#include <algorithm>
#include <atomic>

#include "daemon/memory/store.h"

namespace vrnic::daemon {
namespace {

inline Piece PieceOf(const Slice& slice, size_t skipped) {
  const size_t length = slice.length - skipped;
  if (slice.region != nullptr) return slice.region->PieceAt(slice.offset + skipped, length);
  return {const_cast<std::byte*>(slice.inline_bytes) + skipped, {}, length};
}

// For what the CPU has no instruction for. Returns the original.
template <typename Word>
Word ApplyInPlace(std::byte* word, const AtomicOperation& operation) {
  const std::atomic_ref target(*reinterpret_cast<Word*>(word));
  Word original = target.load();
  while (!target.compare_exchange_weak(original, static_cast<Word>(operation.Apply(original)))) {
  }
  return original;
}

bool HasIndirection(std::span<const Slice> slices) {
  return std::ranges::any_of(slices, &Slice::indirection);
}

}  // namespace

Dma::Outcome Dma::Read(std::span<const Slice> slices, size_t unit, Payload& payload) {
  if (slices.empty()) {
    payload = {};
    return Outcome::kDone;
  }
  if (!started()) {
    const Piece first = PieceOf(slices.front(), 0);
    const bool whole = slices.size() == 1 && first.length == slices.front().length;
    if (first.mapped != nullptr && (whole || first.length >= unit)) [[likely]] {
      const size_t length = whole ? first.length : first.length & ~(unit - 1);
      payload = {.bytes = {first.mapped, length}, .region = slices.front().region};
      if (payload.region != nullptr) counters_.mapped_bytes.Add(length);
      return Outcome::kDone;
    }
    if (HasIndirection(slices)) return ReadIndirect(slices, payload);
    const bool mapped = Plan(CopyJob::Kind::kRead, slices, unit);
    job_->destination = queue_.buffers().Take();
    if (!Stage(job_->destination->data(), mapped)) return Submit(slices);
  }
  if (!stages_.empty()) return ReadIndirect(slices, payload);
  const Outcome outcome = Collect();
  if (outcome == Outcome::kPending) return outcome;
  payload = {.bytes = std::span(*job_->destination).first(planned_bytes_), .owner = &staged_};
  staged_ = std::move(job_->destination);
  return outcome;
}

Dma::Outcome Dma::Write(std::span<const Slice> slices, const Payload& payload, bool tail_last) {
  if (started()) return written_ != 0 ? WriteIndirect(slices, payload, tail_last) : Collect();
  if (slices.empty()) return Outcome::kDone;
  const Piece first = PieceOf(slices.front(), 0);
  if (first.mapped != nullptr && first.length == payload.bytes.size()) [[likely]] {
    StoreInOrder(first.mapped, payload.bytes);
    counters_.mapped_bytes.Add(first.length);
    return Outcome::kDone;
  }
  return HasIndirection(slices) ? WriteIndirect(slices, payload, tail_last)
                                : WritePlanned(slices, payload, tail_last);
}

Dma::Outcome Dma::WritePlanned(std::span<const Slice> slices, const Payload& payload,
                               bool tail_last) {
  if (Plan(CopyJob::Kind::kWrite, slices, 0)) {
    size_t done = 0;
    for (const Piece& piece : job_->pieces) {
      StoreInOrder(piece.mapped, payload.bytes.subspan(done, piece.length));
      done += piece.length;
    }
    return Outcome::kDone;
  }
  job_->source = HeldPayload(payload, queue_.buffers());
  job_->tail_last = tail_last;
  return Submit(slices);
}

Dma::Outcome Dma::Update(const Slice& word, const AtomicOperation& operation, uint64_t& original) {
  if (started()) {
    const Outcome outcome = Collect();
    if (outcome == Outcome::kDone) original = job_->original;
    return outcome;
  }
  const Piece piece = PieceOf(word, 0);
  if (piece.mapped != nullptr && piece.length == operation.bytes) {
    auto* target = reinterpret_cast<uint64_t*>(piece.mapped);
    if (operation.bytes == sizeof(uint32_t)) [[unlikely]] {
      original = ApplyInPlace<uint32_t>(piece.mapped, operation);
    } else if ((operation.mask | operation.uncompared) != 0) [[unlikely]] {
      original = ApplyInPlace<uint64_t>(piece.mapped, operation);
    } else if (operation.kind == AtomicOperation::Kind::kFetchAdd) {
      original = std::atomic_ref(*target).fetch_add(operation.swap_or_add);
    } else {
      original = operation.compare;
      std::atomic_ref(*target).compare_exchange_strong(original, operation.swap_or_add);
    }
    counters_.mapped_bytes.Add(operation.bytes);
    return Outcome::kDone;
  }
  Plan(CopyJob::Kind::kAtomic, {&word, 1}, 0);
  job_->atomic = operation;
  return Submit({&word, 1});
}

void Dma::Cancel() {
  if (!started()) return;
  job_->waiter = nullptr;
  job_.reset();
  stages_.clear();
  written_ = 0;
}

bool Dma::Plan(CopyJob::Kind kind, std::span<const Slice> slices, size_t unit) {
  if (job_ == nullptr) job_ = std::make_shared<CopyJob>();
  job_->kind = kind;
  job_->pieces.clear();
  planned_bytes_ = 0;
  size_t limit = unit != 0 ? BufferPool::kBufferBytes : SIZE_MAX;
  bool mapped = true;
  for (const Slice& slice : slices) {
    for (size_t done = 0; done < slice.length && planned_bytes_ < limit;) {
      Piece piece = PieceOf(slice, done);
      if (unit != 0 && piece.mapped != nullptr) {
        // Staging stops at the first packet boundary from which the bytes can go in place.
        const size_t to_boundary = -planned_bytes_ & (unit - 1);
        if (piece.length >= to_boundary + unit) limit = planned_bytes_ + to_boundary;
      }
      piece.length = std::min(piece.length, limit - planned_bytes_);
      job_->pieces.push_back(piece);
      mapped = mapped && piece.mapped != nullptr;
      if (slice.region != nullptr) {
        (piece.mapped != nullptr ? counters_.mapped_bytes : counters_.copied_bytes)
            .Add(piece.length);
      }
      done += piece.length;
      planned_bytes_ += piece.length;
    }
  }
  return mapped;
}

// The mapped pieces are copied now, since inline bytes would not outlive the QP.
bool Dma::Stage(std::byte* into, bool mapped) {
  for (const Piece& piece : job_->pieces) {
    if (piece.mapped != nullptr) std::copy_n(piece.mapped, piece.length, into);
    into += piece.length;
  }
  if (mapped) {
    job_->succeeded = true;
    job_->state = CopyJob::State::kFinished;
  }
  return mapped;
}

Dma::Outcome Dma::Submit(std::span<const Slice> slices) {
  for (const Slice& slice : slices) {
    if (slice.region != nullptr) job_->regions.push_back(slice.region->shared_from_this());
  }
  job_->waiter = &waiter_;
  job_->state = CopyJob::State::kQueued;
  queue_.Add(job_);
  return Outcome::kPending;
}

Dma::Outcome Dma::Collect() {
  if (job_->state == CopyJob::State::kQueued) return Outcome::kPending;
  job_->state = CopyJob::State::kIdle;
  return job_->succeeded ? Outcome::kDone : Outcome::kFailed;
}

}  // namespace vrnic::daemon
