// Offers a node's daemon to the kubelet as a resource that pods can ask for.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace vrnic::cli {

struct DevicePluginOptions {
  std::string resource = "rdma/vrnic";
  uint32_t count = 110;  // As many as a node has pods, by default.
  std::string kubelet_dir = "/var/lib/kubelet/device-plugins";
  std::string host_dir;  // The node's name for the runtime folder, if it differs from ours.
};

// Runs until SIGTERM or SIGINT, through restarts of the kubelet and of the daemon. Call it before
// the process has other threads.
absl::Status RunDevicePlugin(DevicePluginOptions options);

}  // namespace vrnic::cli
