// Requests as each format's library would write them.
#pragma once

#include "daemon/formats/formats.h"
#include "proto/abi/native_ring.h"
#include "tests/fuzz/rig.h"

namespace vrnic::daemon::fuzz {

inline constexpr Driver kMlx5Driver{&kMlx5Model, Mlx5Format, 64, 64, 64, true};
inline constexpr Driver kNativeDriver{&kMlx5Model, NativeFormat, 256, 64, 64};

// The start of an input.
inline std::string SetUp(QpType type, int options = 0) {
  return Raw(Setup{.type = type, .options = static_cast<uint16_t>(options)});
}

// Each of these is a step.
std::string NativeSend(abi::NativeSend send, const std::vector<abi::NativeSge>& sges);
std::string NativeReceive();
std::string MellanoxReceive(bool shared = false, uint32_t length = 8192);

// Over IPv4 or IPv6, and with a VLAN tag or none.
std::vector<std::string> SampleFrames();

Seeds Mlx5Seeds();
Seeds Mlx4Seeds();
Seeds HnsSeeds();
Seeds ErdmaSeeds();
Seeds SiwSeeds();
Seeds NativeSeeds();

}  // namespace vrnic::daemon::fuzz
