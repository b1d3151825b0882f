// Packets as pcap, for as long as someone reads them.
#pragma once

#include <atomic>
#include <string>

#include "daemon/lab/audience.h"
#include "daemon/lab/pcap.h"
#include "daemon/lab/roster.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

class CaptureReader {
 public:
  static constexpr size_t kMostWaitingBytes = 64 << 20;

  struct Batch {
    std::string pcap;
    uint64_t packets = 0;
    uint64_t lost = 0;  // After those.
  };

  CaptureReader(Scope scope, uint32_t snap_bytes) : scope_(std::move(scope)), pcap_(snap_bytes) {}

  // No other reader, then or later, has the same.
  uint64_t serial() const { return serial_; }
  const Scope& scope() const { return scope_; }

  // Where the next packet goes. Null if there is no room, and `left` packets are then lost.
  PcapWriter* Admit(uint32_t left = 1);
  Batch Take() { return {pcap_.Take(), std::exchange(packets_, 0), std::exchange(lost_, 0)}; }

 private:
  static inline std::atomic<uint64_t> readers_made_ = 0;

  const uint64_t serial_ = ++readers_made_;
  const Scope scope_;
  PcapWriter pcap_;
  uint64_t packets_ = 0;
  uint64_t lost_ = 0;
};

class Capturer : public Audience<CaptureReader> {
 public:
  Capturer(std::atomic<bool>& present, const Roster& roster) : Audience(present), roster_(roster) {}

  // The burst has come to `device`, or is leaving it for no device of the daemon's. It needs the
  // shard held.
  void OnBurst(Device& device, bool arrived, const Path& path, const Burst& burst);

  const Roster& roster() const { return roster_; }

 private:
  void OnFrame(Device& device, bool arrived, const Path& path, const Burst& frame);
  bool Concerns(const Scope& scope, Device& device, bool arrived, const Path& path,
                const Burst& burst) const;

  const Roster& roster_;
};

}  // namespace vrnic::daemon
