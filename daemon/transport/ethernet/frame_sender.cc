#include "daemon/transport/ethernet/frame_sender.h"

#include "daemon/transport/ethernet/frame_burst.h"
#include "daemon/transport/ethernet/steering.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

FrameSender::FrameSender(QueuePair& qp, CopyQueue& copies, CopyWaiter& waiter)
    : qp_(qp), source_(copies, waiter, qp.device().counters()), sends_(qp) {}

void FrameSender::Advance(Turn& turn) {
  while (turn.open() && (qp_.state() == QpState::kRts || qp_.state() == QpState::kSqd)) {
    if (!started_) {
      started_ = qp_.state() == QpState::kRts && sends_.Start(/*depth=*/0, current_);
      if (!started_) return;
      frames_ = sent_ = 0;
      finished_ = current_.fault != Fault::kNone || !current_.rule->operation;
      if (finished_) turn.Spend();
    }
    if (!finished_ && !SendFrame(turn)) return;
    if (finished_) {
      started_ = false;
      sends_.Retire(current_);
    }
  }
}

uint32_t FrameSender::NextFrameBytes(uint32_t left) const {
  const WorkRequest& request = sends_.request();
  if (request.opcode == Opcode::kSend) return left;
  const uint32_t most = request.offloads.segment_bytes;
  return most != 0 ? std::min(most, left) : request.sges.entries()[frames_].length;
}

bool FrameSender::SendFrame(Turn& turn) {
  const WorkRequest& request = sends_.request();
  const FrameOffloads& offloads = request.offloads;
  const bool segmented = request.opcode == Opcode::kSendSegmented;
  const uint32_t headers = segmented ? offloads.header_bytes : 0;
  const uint32_t left = current_.length - headers - sent_;
  const uint32_t bytes = NextFrameBytes(left);

  SliceList slices;
  Fault fault = sends_.Translate(0, headers, Access::kNone, slices);
  if (fault == Fault::kNone)
    fault = sends_.Translate(headers + sent_, bytes, Access::kNone, slices);
  if (fault != Fault::kNone) return Fail(fault);
  Payload gathered;
  const Dma::Outcome outcome = source_.Read(slices, BufferPool::kBufferBytes, gathered);
  if (outcome == Dma::Outcome::kPending) return false;
  if (outcome == Dma::Outcome::kFailed) return Fail(Fault::kLocalMemoryGone);
  if (gathered.bytes.size() != headers + bytes) return Fail(Fault::kFrameLength);

  // The program may change its buffer at any time, so only this copy is parsed.
  std::array<std::byte, kLongestFrameBytes> room;
  const size_t tag_bytes = offloads.Has(FrameOffloads::kInsertVlan) ? kVlanTagBytes : 0;
  const std::span<std::byte> frame = std::span(room).subspan(tag_bytes, gathered.bytes.size());
  std::ranges::copy(gathered.bytes, frame.begin());
  source_.Release();
  const bool ip_checksum = offloads.Has(FrameOffloads::kIpChecksum);
  const bool transport_checksum = offloads.Has(FrameOffloads::kTransportChecksum);
  if (segmented) {
    if (!MakeTcpSegment(frame, headers, {frames_, sent_, bytes == left})) {
      return Fail(Fault::kSegmentationHeaders);
    }
  } else if (ip_checksum || transport_checksum) {
    FillChecksums(frame, ip_checksum, transport_checksum);
  }
  if (tag_bytes != 0) InsertVlanTag(room, offloads);
  const size_t length = std::max<size_t>(tag_bytes + frame.size(), kShortestFrameBytes);
  std::fill(frame.data() + frame.size(), room.data() + length, std::byte{0});

  Device& device = qp_.device();
  const Path path = PathOfFrames(device.port(qp_.attributes().port));
  const Burst burst = BurstOfFrame(std::span(room).first(length), qp_.number());
  if (!turn.Send(request.loopback ? path.BackToItsSource() : path, burst)) return false;
  ShowToSniffers(device, path, burst);
  ++frames_;
  sent_ += bytes;
  finished_ = bytes == left;
  return true;
}

bool FrameSender::Fail(Fault fault) {
  source_.Cancel();
  source_.Release();
  current_.fault = fault;
  finished_ = true;
  return true;
}

void FrameSender::Flush() {
  source_.Cancel();
  if (std::exchange(started_, false)) sends_.Flush(current_);
  sends_.FlushPosted();
}

void FrameSender::Reset() {
  source_.Cancel();
  started_ = false;
  sends_.Rewind();
}

}  // namespace vrnic::daemon
