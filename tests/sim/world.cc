#include "tests/sim/world.h"

#include "daemon/transport/dispatch.h"
#include "daemon/wire/roce_packet.h"

namespace vrnic::daemon::sim {

bool World::Send(const Path& path, const Burst& burst) {
  if (Chance(weather.full)) return false;
  for (uint32_t done = 0; done < burst.packets;) {
    const uint32_t left = burst.packets - done;
    const uint32_t count = weather.capacity ? 1 : weather.cut ? 1 + Roll(std::min(left, 4U)) : left;
    Carry(path, burst.Part(done, count));
    done += count;
  }
  return true;
}

void World::Carry(const Path& path, Burst piece) {
  if ((meddle && !meddle(piece)) || Chance(weather.loss)) return;
  const std::optional<Duration> wait = Enqueue(piece);
  if (!wait) return;
  // As on a wire, the bytes are those of the moment of sending.
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  if (weather.capacity) {
    const UdpEnds ends{path.source, path.destination};
    const Ecn ecn = piece.ecn;
    bytes->resize(RocePacketBytes(piece));
    EncodeRocePacket(piece, ends, static_cast<uint16_t>(random_()), *bytes);
    if (DecodeRocePacket(*bytes, ends, piece)) std::abort();
    piece.ecn = ecn;
  } else {
    bytes->assign(piece.payload.bytes.begin(), piece.payload.bytes.end());
    piece.payload.bytes = *bytes;
  }
  for (int copy = Chance(weather.duplication) ? 2 : 1; copy != 0; --copy) {
    const Duration delay = std::chrono::microseconds(5) + weather.jitter * Roll(1000) / 1000;
    agenda_.emplace(scheduler.now() + *wait + delay, [this, path, piece, bytes]() mutable {
      const std::shared_ptr<const void> owner = bytes;
      piece.payload = {.bytes = piece.payload.bytes, .owner = &owner};
      Deliver(path, piece);
    });
  }
}

std::optional<Duration> World::Enqueue(Burst& piece) {
  constexpr std::chrono::nanoseconds kPerByte(8);
  if (!bottleneck || piece.bytes() == 0) return Duration();
  drained_at_ = std::max(drained_at_, scheduler.now());
  const int64_t queued = (drained_at_ - scheduler.now()) / kPerByte;
  if (queued + piece.bytes() > bottleneck->room_bytes) {
    ++overflows;
    return std::nullopt;
  }
  if (queued >= bottleneck->marks_from_bytes && piece.ecn == Ecn::kCapable) {
    piece.ecn = Ecn::kCongested;
  }
  drained_at_ += piece.bytes() * kPerByte;
  return drained_at_ - scheduler.now();
}

void World::Deliver(const Path& path, const Burst& piece) {
  for (Device* device : devices_) {
    if (device->port(1).Has(path.destination)) Dispatch(*device, 1, path, piece);
  }
}

bool World::RunUntil(const std::function<bool()>& done, Duration patience) {
  const Instant give_up = scheduler.now() + patience;
  while (!done()) {
    scheduler.FireTimers();
    const Instant arrival = agenda_.empty() ? kNever : agenda_.begin()->first;
    // Copies wait at random, so that bursts pile up behind them.
    if (!copies.empty() && Chance(0.3)) {
      if (const std::shared_ptr<CopyJob> job = copies.Take()) {
        job->Run();
        copies.Finish(*job);
      }
    } else if (arrival <= scheduler.now()) {
      agenda_.extract(agenda_.begin()).mapped()();
    } else if (scheduler.ready() != 0) {
      scheduler.RunNext();
    } else if (copies.empty()) {
      const Instant next = std::min(arrival, scheduler.next_deadline());
      scheduler.SetTime(std::min(next, give_up));
      if (next > give_up) return false;
    }
  }
  return true;
}

}  // namespace vrnic::daemon::sim
