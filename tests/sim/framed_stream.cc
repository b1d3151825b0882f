#include "tests/sim/framed_stream.h"

namespace vrnic::daemon::sim {
namespace {

// It has no poller, and so wakes its user at short intervals.
class FramedStream final : public Stream {
 public:
  FramedStream(World& world, ByteWays ways, size_t side, Framing sent, Framing received)
      : world_(world),
        ways_(std::move(ways)),
        out_((*ways_)[side]),
        in_((*ways_)[1 - side]),
        writer_(sent),
        reader_(received),
        segment_bytes_(PayloadPerFpdu(200 + world.Roll(3000), sent)) {}
  ~FramedStream() override { out_.lost = !out_.closed; }

  void Serve(Task& user) override { user_ = &user; }

  bool HasRoom() override { return writer_.size() <= kWindow; }

  bool Send(const Segment& segment) override {
    if (!HasRoom()) return false;
    size_t done = 0;
    do {
      writer_.Add(segment.Part(done, segment_bytes_), /*may_refer=*/false);
      done += segment_bytes_;
    } while (done < segment.bytes());
    ++taken_;
    return true;
  }

  void Flush() override {
    std::vector<iovec> vectors;
    writer_.Gather(vectors);
    if (!vectors.empty() && out_.bytes.size() < kWindow) {
      const size_t count = std::min<size_t>(vectors[0].iov_len, 1 + world_.Roll(kWindow));
      out_.bytes.append(static_cast<const char*>(vectors[0].iov_base), count);
      writer_.Consume(count);
    }
    if (writer_.size() == 0) {
      released_ = taken_;
      out_.closed = closing_;
    }
    user_->WakeBy(user_->now() + std::chrono::microseconds(1 + world_.Roll(1000)));
  }

  uint64_t released() const override { return released_; }
  uint32_t segment_bytes() const override { return segment_bytes_; }

  void Close(const Segment* last) override {
    if (last != nullptr) writer_.Add(*last, /*may_refer=*/false);
    closing_ = true;
    while (!out_.closed && out_.bytes.size() < kWindow) Flush();
  }

  const Arrival* Peek() override {
    while (!holding_) {
      Payload ulpdu;
      if (unframed_) in_.bytes.clear();
      if (const std::optional<Fault> framed = unframed_ ? std::nullopt : reader_.Next(ulpdu)) {
        holding_ = true;
        unframed_ = framed != Fault::kNone;
        arrival_ = {.fault = *framed};
        if (!unframed_) arrival_.fault = DecodeSegment(ulpdu.bytes, arrival_.segment);
        continue;
      }
      if (in_.bytes.empty() || world_.Roll(4) == 0) return nullptr;
      const std::span<std::byte> room = reader_.Room();
      const size_t count = in_.bytes.copy(reinterpret_cast<char*>(room.data()),
                                          std::min<size_t>(room.size(), 1 + world_.Roll(kWindow)));
      reader_.Add(count);
      in_.bytes.erase(0, count);
    }
    return &arrival_;
  }

  void Pop() override { holding_ = false; }

  Ending ending() const override {
    if (!in_.bytes.empty()) return Ending::kNone;
    return in_.lost ? Ending::kLost : in_.closed ? Ending::kClosed : Ending::kNone;
  }

 private:
  static constexpr uint32_t kWindow = 8000;

  World& world_;
  const ByteWays ways_;
  ByteWay& out_;
  ByteWay& in_;
  Task* user_ = nullptr;
  FpduWriter writer_;
  FpduReader reader_;
  const uint32_t segment_bytes_;
  uint64_t taken_ = 0;
  uint64_t released_ = 0;
  bool closing_ = false;
  bool holding_ = false;
  bool unframed_ = false;
  Arrival arrival_;
};

}  // namespace

std::unique_ptr<Stream> MakeFramedStream(World& world, ByteWays ways, size_t side, Framing sent,
                                         Framing received) {
  return std::make_unique<FramedStream>(world, std::move(ways), side, sent, received);
}

}  // namespace vrnic::daemon::sim
