#include "daemon/fabric/local_stream.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/fabric/spsc_queue.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {
namespace {

// Only the counters see it.
constexpr uint32_t kLocalSegmentBytes = 4096;

// A segment on its way, with a hold on its bytes.
struct CarriedSegment {
  Segment segment;
  HeldPayload held;
  std::array<std::byte, 96> few;  // In place of that, if they fit.
};

// What one end sends, and how it is woken.
struct PipeHalf {
  SpscQueue<CarriedSegment, 64> queue;
  std::atomic<uint64_t> taken = 0;
  std::atomic<bool> closed = false;
  std::atomic<bool> gone = false;
  Task* user = nullptr;
  ipc::UniqueFd bell;  // Only between shards.
};

using Pipe = std::array<PipeHalf, 2>;

class LocalStream final : public Stream {
 public:
  LocalStream(const std::shared_ptr<Pipe>& pipe, size_t side, StreamSite site)
      : pipe_(pipe), own_((*pipe)[side]), other_((*pipe)[1 - side]), site_(site) {}

  ~LocalStream() override {
    if (own_.bell.valid()) site_.poller->Ignore(own_.bell.get());
    own_.user = nullptr;
    while (other_.queue.Front() != nullptr) other_.queue.Pop();
    own_.gone = true;
    WakePeer();
  }

  void Serve(Task& user) override {
    own_.user = &user;
    deaf_ = own_.bell.valid() &&
            !site_.poller->Watch(own_.bell.get(), Poller::Interest::kInput, user).ok();
  }

  // The last place is kept for Close.
  bool HasRoom() override { return own_.queue.room() > 1; }

  bool Send(const Segment& segment) override {
    if (!HasRoom()) return false;
    Push(segment);
    return true;
  }

  void Flush() override {
    if (std::exchange(news_, false)) WakePeer();
  }

  // What a peer that closed and left has not taken is lost, as it would be in its socket.
  uint64_t released() const override {
    return other_.gone && other_.closed ? sent_ : own_.taken.load();
  }

  uint32_t segment_bytes() const override { return kLocalSegmentBytes; }

  void Close(const Segment* last) override {
    if (last != nullptr) Push(*last);
    own_.closed = true;
    WakePeer();
  }

  const Arrival* Peek() override {
    const bool gone = other_.gone;
    const bool closed = other_.closed;
    const CarriedSegment* carried = other_.queue.Front();
    const Region* source = carried != nullptr ? carried->segment.payload.region : nullptr;
    // The bytes of a peer that did not close, or has deregistered them, are its program's again.
    if (deaf_ || (gone && !closed) || (source != nullptr && source->abandoned())) {
      ending_ = Ending::kLost;
      return nullptr;
    }
    if (carried == nullptr) {
      if (closed) ending_ = Ending::kClosed;
      return nullptr;
    }
    arrival_.segment = carried->segment;
    arrival_.fault = carried->segment.damaged ? Fault::kBadCrc : Fault::kNone;
    Payload& payload = arrival_.segment.payload;
    const size_t bytes = payload.bytes.size();
    payload = carried->held.get();
    if (payload.bytes.size() != bytes) payload = {std::span(carried->few).first(bytes)};
    return &arrival_;
  }

  void Pop() override {
    other_.queue.Pop();
    other_.taken.store(++taken_, std::memory_order_release);
    news_ = true;
  }

  Ending ending() const override { return ending_; }

 private:
  void Push(const Segment& segment) {
    CarriedSegment carried{.segment = segment};
    const Payload& payload = segment.payload;
    // So a short message holds nothing that another thread counts too.
    if (payload.bytes.size() <= carried.few.size()) {
      carried.segment.payload.region = nullptr;
      std::copy_n(payload.bytes.data(), payload.bytes.size(), carried.few.data());
    } else {
      carried.held = HeldPayload(payload, *site_.buffers);
    }
    own_.queue.Push(std::move(carried));
    ++sent_;
    news_ = true;
  }

  void WakePeer() const {
    if (other_.bell.valid()) {
      eventfd_write(other_.bell.get(), 1);
    } else if (other_.user != nullptr) {
      other_.user->Wake();
    }
  }

  const std::shared_ptr<Pipe> pipe_;
  PipeHalf& own_;
  PipeHalf& other_;
  const StreamSite site_;
  uint64_t sent_ = 0;
  uint64_t taken_ = 0;
  bool news_ = false;  // For the peer, since the last Flush.
  bool deaf_ = false;
  Arrival arrival_;
  Ending ending_{};
};

}  // namespace

absl::StatusOr<std::array<std::unique_ptr<Stream>, 2>> MakeLocalStream(
    const std::array<StreamSite, 2>& sites) {
  const auto pipe = std::make_shared<Pipe>();
  if (sites[0].poller != sites[1].poller) {
    for (PipeHalf& half : *pipe) {
      half.bell.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
      if (!half.bell.valid()) return SystemError("vrnicd cannot join two shards");
    }
  }
  return std::array<std::unique_ptr<Stream>, 2>{std::make_unique<LocalStream>(pipe, 0, sites[0]),
                                                std::make_unique<LocalStream>(pipe, 1, sites[1])};
}

}  // namespace vrnic::daemon
