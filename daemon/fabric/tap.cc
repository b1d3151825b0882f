#include "daemon/fabric/tap.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "daemon/transport/ethernet/frame_burst.h"
#include "daemon/transport/turn.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::StatusOr<ipc::UniqueFd> OpenTap(const std::string& name) {
  ifreq request{};
  if (name.size() >= sizeof request.ifr_name || if_nametoindex(name.c_str()) == 0) {
    return Error(ENODEV,
                 "vrnicd's network namespace has no interface %1$s; `ip tuntap add %1$s mode tap "
                 "user USER` makes one",
                 name);
  }
  ipc::UniqueFd file(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid()) return SystemError("vrnicd cannot open /dev/net/tun");
  name.copy(request.ifr_name, name.size());
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  if (ioctl(file.get(), TUNSETIFF, &request) == 0) return file;
  const int error = errno;
  return Error(error, "vrnicd cannot attach to %s: %s", name,
               error == EINVAL  ? "it is not a tap with one queue"
               : error == EBUSY ? "another device or program has it"
                                : strerror(error));
}

void Tap::Run() {
  constexpr int kTapFramesPerTurn = 32;
  const Path path = PathOfFrames(device_.port(1));
  for (int frames = 0; frames < kTapFramesPerTurn; ++frames) {
    if (length_ == 0) {
      const ssize_t length = read(file_.get(), frame_.data(), frame_.size());
      if (length <= 0) return;
      if (length < ETH_HLEN || length > kLongestFrameBytes) {
        device_.Count(Drop::kMalformedPacket, 1);
        continue;
      }
      length_ = std::max<size_t>(length, kShortestFrameBytes);
      std::fill(&frame_[length], &frame_[length_], std::byte{0});
    }
    if (!link_.Forward(kTapPort, path, BurstOfFrame({frame_.data(), length_}, Qpn{}))) {
      return WakeBy(now() + Turn::kPauseWhenBlocked);
    }
    length_ = 0;
  }
  Wake();
}

void Tap::Receive(uint8_t /*port*/, const Path& path, const Burst& frame) {
  if (frame.damaged) {
    device_.Count(Drop::kBadIcrc, 1, {&path, &frame});
  } else if (write(file_.get(), frame.payload.bytes.data(), frame.bytes()) < 0) {
    device_.Count(Drop::kTapRefused, 1, {&path, &frame});
  }
}

}  // namespace vrnic::daemon
