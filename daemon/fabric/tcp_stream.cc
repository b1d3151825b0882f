#include "daemon/fabric/tcp_stream.h"

#include <sys/socket.h>

#include <vector>

#include "daemon/wire/fpdu.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// TCP's segments grow with the peer's window, so their size is asked for again now and then.
constexpr uint64_t kLongMessagesPerLook = 64;

// As a task it only hears from the poller, so that a turn which the socket has not caused makes no
// call to read it.
class TcpStream final : public Stream, public Task {
 public:
  TcpStream(TcpSocket socket, const StreamTerms& terms, std::string_view last_frame,
            Scheduler& scheduler, Poller& poller)
      : Task(scheduler),
        socket_(std::move(socket)),
        poller_(poller),
        framing_{terms.crc, terms.markers_sent},
        writer_(framing_),
        reader_({terms.crc, terms.markers_received}),
        segment_bytes_(PayloadPerFpdu(socket_.segment_size(), framing_)) {
    writer_.AddUnframed(last_frame);
  }

  ~TcpStream() override {
    poller_.Ignore(socket_.get());
    if (!shut_) socket_.Abort();
  }

  void Run() override {
    readable_ = writable_ = true;
    user_->Wake();
  }

  void Serve(Task& user) override { user_ = &user; }

  // What is left of an earlier turn goes first, which bounds the queue.
  bool HasRoom() override {
    if (backlogged_) Flush();
    return !backlogged_ && !broken_;
  }

  bool Send(const Segment& segment) override {
    if (!HasRoom()) return false;
    if (segment.bytes() > segment_bytes_ && long_messages_++ % kLongMessagesPerLook == 0) {
      segment_bytes_ = PayloadPerFpdu(socket_.segment_size(), framing_);
    }
    const Payload& payload = segment.payload;
    if (payload.owner != nullptr) holds_.push_back(*payload.owner);
    if (payload.region != nullptr) holds_.push_back(payload.region->shared_from_this());
    const bool may_refer = payload.owner != nullptr || payload.region != nullptr;
    size_t done = 0;
    do {
      writer_.Add(segment.Part(done, segment_bytes_), may_refer);
      done += segment_bytes_;
    } while (done < segment.bytes());
    ++taken_;
    return true;
  }

  void Flush() override {
    if (writer_.size() != 0) writer_.Consume(writable_ ? Write() : 0);
    holds_.clear();
    backlogged_ = writer_.size() != 0;
    if (backlogged_ || broken_) return;
    released_ = taken_;
    if (closed_ && !std::exchange(shut_, true)) shutdown(socket_.get(), SHUT_WR);
  }

  uint64_t released() const override { return released_; }
  uint32_t segment_bytes() const override { return segment_bytes_; }

  void Close(const Segment* last) override {
    if (last != nullptr) writer_.Add(*last, /*may_refer=*/false);
    closed_ = true;
    Flush();
  }

  const Arrival* Peek() override {
    while (!holding_) {
      Payload ulpdu;
      const std::optional<Fault> framed = unframed_ ? std::nullopt : reader_.Next(ulpdu);
      if (!framed) {
        if (!Read()) return nullptr;
        continue;
      }
      holding_ = true;
      unframed_ = framed != Fault::kNone;
      arrival_ = {.fault = *framed};
      if (unframed_) break;
      arrival_.fault = DecodeSegment(ulpdu.bytes, arrival_.segment);
      arrival_.segment.payload.owner = ulpdu.owner;
    }
    return &arrival_;
  }

  void Pop() override { holding_ = false; }
  Ending ending() const override { return ending_; }

 private:
  // Returns how many bytes are done with.
  size_t Write() {
    writer_.Gather(vectors_);
    const msghdr message{.msg_iov = vectors_.data(), .msg_iovlen = vectors_.size()};
    const ssize_t written = sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written >= 0) {
      if (static_cast<size_t>(written) < writer_.size()) user_->Wake();
      return written;
    }
    if (errno == EAGAIN) {
      writable_ = false;
      return 0;
    }
    // The peer's Terminate may yet wait to be read.
    broken_ = readable_ = true;
    user_->Wake();
    return writer_.size();
  }

  // Returns whether there are new bytes to look at.
  bool Read() {
    if (broken_ && ending_ == Ending::kClosed) ending_ = Ending::kLost;
    if (!readable_ || ending_ != Ending::kNone) return false;
    ssize_t count = 0;
    if (unframed_) {
      count = recv(socket_.get(), nullptr, INT32_MAX, MSG_DONTWAIT | MSG_TRUNC);
      if (count > 0) {
        user_->Wake();
        return false;
      }
    } else {
      const std::span<std::byte> room = reader_.Room();
      count = recv(socket_.get(), room.data(), room.size(), MSG_DONTWAIT);
      if (count > 0) {
        reader_.Add(count);
        return true;
      }
    }
    readable_ = false;
    if (count == 0 && !broken_ && (unframed_ || !reader_.within_fpdu())) {
      ending_ = Ending::kClosed;
    } else if (count == 0 || broken_ || errno != EAGAIN) {
      ending_ = Ending::kLost;
    }
    return false;
  }

  TcpSocket socket_;
  Poller& poller_;
  Task* user_ = nullptr;
  const Framing framing_;
  FpduWriter writer_;
  FpduReader reader_;

  uint32_t segment_bytes_;
  uint64_t long_messages_ = 0;
  std::vector<iovec> vectors_;
  std::vector<std::shared_ptr<const void>> holds_;
  uint64_t taken_ = 0;
  uint64_t released_ = 0;
  bool writable_ = true;
  bool backlogged_ = false;
  bool broken_ = false;
  bool closed_ = false;
  bool shut_ = false;

  bool readable_ = true;
  bool holding_ = false;
  bool unframed_ = false;  // The rest of what comes is thrown away.
  Arrival arrival_;
  Ending ending_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> MakeTcpStream(TcpSocket socket, const StreamTerms& terms,
                                                      std::string_view last_frame,
                                                      Scheduler& scheduler, Poller& poller) {
  const int fd = socket.get();
  auto stream =
      std::make_unique<TcpStream>(std::move(socket), terms, last_frame, scheduler, poller);
  VRNIC_RETURN_IF_ERROR(poller.Watch(fd, Poller::Interest::kInputAndRoom, *stream));
  return stream;
}

}  // namespace vrnic::daemon
