#include "daemon/lab/stream_tap.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>

namespace vrnic::daemon {
namespace {

// With its markers and headers, an FPDU of this much payload still fits an IP packet.
constexpr uint32_t kLongestShownPayload = 60'000;
// Readers that have gone are never heard of, so the oldest tracks are forgotten.
constexpr size_t kMostTracks = 64;

}  // namespace

class TappedStream final : public Stream {
 public:
  TappedStream(std::unique_ptr<StreamTap> tap, std::unique_ptr<Stream> stream)
      : tap_(std::move(tap)), capturer_(tap_->capturer_), stream_(std::move(stream)) {}

  void Serve(Task& user) override { stream_->Serve(user); }
  bool HasRoom() override { return stream_->HasRoom(); }
  void Flush() override { stream_->Flush(); }
  uint64_t released() const override { return stream_->released(); }
  uint32_t segment_bytes() const override { return stream_->segment_bytes(); }
  Ending ending() const override { return stream_->ending(); }

  bool Send(const Segment& segment) override {
    if (!stream_->Send(segment)) return false;
    if (capturer_.present()) [[unlikely]]
      tap_->OnSegment(/*sent=*/true, segment, segment_bytes());
    return true;
  }

  void Close(const Segment* last) override {
    if (last != nullptr) tap_->OnSegment(/*sent=*/true, *last, segment_bytes());
    tap_->OnEnd(/*sent=*/true, TH_FIN);
    stream_->Close(last);
  }

  const Arrival* Peek() override {
    const Arrival* arrival = stream_->Peek();
    if (capturer_.present()) [[unlikely]]
      Show(arrival);
    return arrival;
  }

  void Pop() override {
    shown_ = false;
    stream_->Pop();
  }

 private:
  void Show(const Arrival* arrival) {
    if (arrival == nullptr) {
      if (ending() == Ending::kNone) return;
      tap_->OnEnd(/*sent=*/false, ending() == Ending::kClosed ? TH_FIN : TH_RST);
    } else if (!std::exchange(shown_, true) && arrival->fault == Fault::kNone) {
      const Segment& segment = arrival->segment;
      tap_->OnSegment(/*sent=*/false, segment, segment.count > 1 ? segment_bytes() : UINT32_MAX);
    }
  }

  const std::unique_ptr<StreamTap> tap_;
  const Capturer& capturer_;
  const std::unique_ptr<Stream> stream_;
  bool shown_ = false;  // The oldest arrival.
};

StreamTap::~StreamTap() { OnEnd(/*sent=*/true, TH_RST); }

std::unique_ptr<Stream> StreamTap::Attach(std::unique_ptr<StreamTap> tap, const QueuePair& qp,
                                          const StreamTerms& terms,
                                          std::unique_ptr<Stream> stream) {
  if (tap == nullptr) return stream;
  tap->qp_ = &qp;
  tap->framing_ = {{{terms.crc, terms.markers_received}, {terms.crc, terms.markers_sent}}};
  return std::make_unique<TappedStream>(std::move(tap), std::move(stream));
}

void StreamTap::OnFrame(const MpaFrame& frame) {
  frames_.push_back(frame);
  capturer_.ForEach([&](CaptureReader& reader) { CatchUp(reader); });
}

void StreamTap::OnSegment(bool sent, const Segment& segment, uint32_t piece) {
  piece = std::min(piece, kLongestShownPayload);
  std::vector<iovec> runs;
  std::vector<std::byte> fpdu;
  capturer_.ForEach([&](CaptureReader& reader) {
    Track* track = CatchUp(reader);
    if (track == nullptr) return;
    if (!track->wants_qp) {
      const std::optional<Roster::Member> peer = capturer_.roster().PeerOf(*qp_);
      track->wants_qp =
          reader.scope().Has(Subject::Of(*qp_)) || (peer && reader.scope().Has(peer->subject));
      for (const Framing framing : framing_) track->writers.emplace_back(framing);
    }
    if (!*track->wants_qp) return;
    FpduWriter& writer = track->writers[sent ? 1 : 0];
    for (uint32_t index = 0; index < PacketsFor(segment.bytes(), piece); ++index) {
      writer.Add(segment.Part(size_t{index} * piece, piece), /*may_refer=*/false);
      runs.clear();
      fpdu.clear();
      writer.Gather(runs);
      for (const iovec& run : runs) {
        const auto* start = static_cast<const std::byte*>(run.iov_base);
        fpdu.insert(fpdu.end(), start, start + run.iov_len);
      }
      writer.Consume(fpdu.size());
      Emit(reader, *track, sent, TH_ACK | TH_PUSH, fpdu);
    }
  });
}

void StreamTap::OnEnd(bool sent, uint8_t flag) {
  if (std::exchange(ended_[sent ? 1 : 0], true)) return;
  if (flag == TH_RST) ended_ = {true, true};
  capturer_.ForEach([&](CaptureReader& reader) {
    const auto track = tracks_.find(reader.serial());
    if (track != tracks_.end()) Emit(reader, track->second, sent, TH_ACK | flag);
  });
}

// Wireshark knows a stream as MPA only by its first frames. As CM messages, they belong to no
// client.
StreamTap::Track* StreamTap::CatchUp(CaptureReader& reader) {
  if (!reader.scope().HasDevice(ends_.device) && !reader.scope().HasDevice(ends_.peer_device)) {
    return nullptr;
  }
  const bool is_new = !tracks_.contains(reader.serial());
  if (is_new && tracks_.size() == kMostTracks) tracks_.erase(tracks_.begin());
  Track& track = tracks_[reader.serial()];
  if (is_new) {
    Emit(reader, track, ends_.initiator, TH_SYN);
    Emit(reader, track, !ends_.initiator, TH_SYN | TH_ACK);
    Emit(reader, track, ends_.initiator, TH_ACK);
  }
  for (; track.frames < frames_.size(); ++track.frames) {
    const MpaFrame& frame = frames_[track.frames];
    const std::string bytes = frame.Encode();
    Emit(reader, track, frame.reply != ends_.initiator, TH_ACK | TH_PUSH,
         std::as_bytes(std::span(bytes)));
  }
  return &track;
}

void StreamTap::Emit(CaptureReader& reader, Track& track, bool sent, uint8_t flags,
                     std::span<const std::byte> payload) const {
  uint32_t& sequence = track.sequence[sent ? 1 : 0];
  Path path{
      .source = ends_.local_address, .destination = ends_.remote_address, .hop_limit = IPDEFTTL};
  TcpFields fields{ends_.local_port, ends_.remote_port, sequence, track.sequence[sent ? 0 : 1],
                   flags};
  if (!sent) {
    std::swap(path.source, path.destination);
    std::swap(fields.source_port, fields.destination_port);
  }
  if (PcapWriter* pcap = reader.Admit()) pcap->AddTcp(WallTime(), path, fields, payload);
  sequence += payload.size() + ((flags & (TH_SYN | TH_FIN)) != 0 ? 1 : 0);
}

}  // namespace vrnic::daemon
