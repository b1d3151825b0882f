// Accesses through indirect keys. They go a buffer's worth at a time, since a pattern can cut the
// bytes into as many pieces. Those take milliseconds, so a shard makes one such step in a turn.
#include <algorithm>

#include "daemon/memory/dma.h"
#include "daemon/memory/indirection.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostPiecesAtOnce = 4096;

Slice PartOfSlice(Slice slice, size_t skipped, size_t length) {
  slice.offset += skipped;
  slice.length = static_cast<uint32_t>(length);
  if (slice.inline_bytes != nullptr) slice.inline_bytes += skipped;
  return slice;
}

std::shared_ptr<Signer> SignerOf(const Slice& slice) {
  return slice.indirection != nullptr ? slice.indirection->signer() : nullptr;
}

// `memory` is the range of an indirection that `slice` stands for.
void AppendDirect(const Slice& slice, Signer::Range memory, SliceList& direct) {
  if (slice.indirection != nullptr) {
    slice.indirection->Resolve(memory, direct);
  } else {
    direct.push_back(slice);
  }
}

}  // namespace

Dma::Outcome Dma::ReadIndirect(std::span<const Slice> slices, Payload& payload) {
  if (!started()) {
    SliceList direct;
    size_t room = BufferPool::kBufferBytes;
    for (const Slice& whole : slices) {
      const Slice slice = PartOfSlice(whole, 0, std::min<size_t>(whole.length, room));
      if (slice.length == 0) continue;
      room -= slice.length;
      const Signer::Range wire{slice.offset, slice.length};
      const std::shared_ptr<Signer> signer = SignerOf(slice);
      const Signer::Range memory = signer != nullptr ? signer->SourceOf(wire) : wire;
      AppendDirect(slice, memory, direct);
      stages_.push_back({signer, wire.start, wire.length, memory.length});
    }
    const bool mapped = Plan(CopyJob::Kind::kRead, direct, 0);
    job_->gathered.resize(planned_bytes_);
    if (!Stage(job_->gathered.data(), mapped)) return Submit(direct);
    if (direct.size() > kMostPiecesAtOnce) return GiveWay(*direct.back().region);
  }
  const Outcome outcome = Collect();
  if (outcome == Outcome::kPending) return outcome;
  const std::vector<ReadStage> stages = std::exchange(stages_, {});
  const std::shared_ptr<CopyJob> job = std::move(job_);
  if (outcome == Outcome::kFailed) return outcome;

  const auto message = std::make_shared<std::vector<std::byte>>();
  std::span<const std::byte> rest = job->gathered;
  for (const ReadStage& stage : stages) {
    const std::span<const std::byte> source = rest.first(stage.memory_bytes);
    rest = rest.subspan(source.size());
    if (stage.signer == nullptr) {
      message->insert(message->end(), source.begin(), source.end());
    } else {
      stage.signer->AppendWire({stage.offset, stage.length}, source, *message);
      ReportErrorOf(*stage.signer);
    }
  }
  staged_ = message;
  payload = {.bytes = *message, .owner = &staged_};
  return outcome;
}

Dma::Outcome Dma::WriteIndirect(std::span<const Slice> slices, const Payload& payload,
                                bool tail_last) {
  Outcome outcome = started() ? Collect() : Outcome::kDone;
  size_t end = 0;  // In the payload, of the slice at hand.
  for (const Slice& whole : slices) {
    end += whole.length;
    while (outcome == Outcome::kDone && written_ < end) {
      const size_t length = std::min(end - written_, BufferPool::kBufferBytes);
      Payload part = payload;
      part.bytes = payload.bytes.subspan(written_, length);
      const Slice slice = PartOfSlice(whole, whole.length - (end - written_), length);
      written_ += length;
      outcome = WriteStep(slice, part, tail_last && written_ == payload.bytes.size());
    }
  }
  if (outcome != Outcome::kPending) {
    written_ = 0;
    job_.reset();
  }
  return outcome;
}

Dma::Outcome Dma::WriteStep(const Slice& slice, Payload payload, bool tail_last) {
  Signer::Range memory{slice.offset, slice.length};
  std::shared_ptr<const void> converted;
  if (const std::shared_ptr<Signer> signer = SignerOf(slice)) {
    const auto bytes = std::make_shared<std::vector<std::byte>>();
    signer->AppendMemory(slice.offset, payload.bytes, *bytes);
    ReportErrorOf(*signer);
    memory = signer->TargetOf(memory);
    converted = bytes;
    payload = {.bytes = *bytes, .owner = &converted};
  }
  SliceList direct;
  AppendDirect(slice, memory, direct);
  const Outcome outcome = WritePlanned(direct, payload, tail_last);
  return outcome == Outcome::kDone && direct.size() > kMostPiecesAtOnce
             ? GiveWay(*direct.back().region)
             : outcome;
}

Dma::Outcome Dma::GiveWay(const Region& region) {
  job_->pieces = std::vector<Piece>();  // They are megabytes, and many QPs may be waiting.
  job_->regions = {region.shared_from_this()};
  job_->waiter = &waiter_;
  job_->state = CopyJob::State::kQueued;
  queue_.Defer(job_);
  return Outcome::kPending;
}

void Dma::ReportErrorOf(Signer& signer) {
  if (const std::optional<SignatureError> error = signer.TakeError()) {
    waiter_.OnSignatureError(*this, *error);
  }
}

}  // namespace vrnic::daemon
