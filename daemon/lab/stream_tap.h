// Shows an iWARP connection to captures as the TCP stream that it is, or would be on a wire. One
// end's tap sees both directions, so of two ends in the daemon only the initiator has one.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "daemon/lab/capturer.h"
#include "daemon/transport/iwarp/stream.h"
#include "daemon/wire/fpdu.h"
#include "daemon/wire/mpa_frame.h"

namespace vrnic::daemon {

// For one thread at a time.
class StreamTap {
 public:
  struct Ends {
    uint32_t device = 0;
    uint32_t peer_device = 0;  // 0 if the peer is not in the daemon.
    bool initiator = false;
    Gid local_address;
    Gid remote_address;
    uint16_t local_port = 0;
    uint16_t remote_port = 0;
  };

  StreamTap(Capturer& capturer, const Ends& ends) : capturer_(capturer), ends_(ends) {}
  // A connection that has not been closed shows as reset.
  ~StreamTap();

  // The MPA request, and then the reply.
  void OnFrame(const MpaFrame& frame);

  // Returns a stream that does what `stream` does, and shows it. `qp` must outlive it.
  static std::unique_ptr<Stream> Attach(std::unique_ptr<StreamTap> tap, const QueuePair& qp,
                                        const StreamTerms& terms, std::unique_ptr<Stream> stream);

 private:
  friend class TappedStream;

  // What one reader has been shown. The arrays have what was received first, and then what was
  // sent.
  struct Track {
    std::array<uint32_t, 2> sequence{};
    std::vector<FpduWriter> writers;
    size_t frames = 0;
    std::optional<bool> wants_qp;
  };

  // `piece` is the most payload for one FPDU.
  void OnSegment(bool sent, const Segment& segment, uint32_t piece);
  void OnEnd(bool sent, uint8_t flag);

  // Brings a reader up to date, however late it has come. Null if it does not want what follows.
  Track* CatchUp(CaptureReader& reader);
  void Emit(CaptureReader& reader, Track& track, bool sent, uint8_t flags,
            std::span<const std::byte> payload = {}) const;

  Capturer& capturer_;
  const Ends ends_;
  std::vector<MpaFrame> frames_;
  const QueuePair* qp_ = nullptr;
  std::array<Framing, 2> framing_{};
  std::array<bool, 2> ended_{};
  std::map<uint64_t, Track> tracks_;  // By the reader's serial.
};

}  // namespace vrnic::daemon
