// /dev/infiniband/rdma_cm. Each opening of it is an event channel.
#pragma once

#include "clients/agent/exchange.h"

namespace vrnic::agent {

inline constexpr char kCmFileName[] = "rdma_cm";
// A miscellaneous device, whose minor number Linux picks as it likes.
inline constexpr uint32_t kCmMajor = 10;
inline constexpr uint32_t kCmMinor = 58;
inline constexpr uint32_t kCmDeviceNumber = kCmMajor << 8 | kCmMinor;
inline constexpr uint32_t kCmAbiVersion = 4;

absl::Status OpenCmFile(Exchange& exchange, const std::string& name);
absl::Status WriteCmFile(Exchange& exchange);
absl::Status CloseCmFile(Exchange& exchange);

}  // namespace vrnic::agent
