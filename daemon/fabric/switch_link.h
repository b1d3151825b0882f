// A device's way into its fabric's Ethernet switch. The switch is no more than the table that all
// these share: each forwards its own device's frames, on that device's shard.
#pragma once

#include <memory>
#include <vector>

#include "daemon/fabric/directory.h"
#include "daemon/fabric/switchboard.h"

namespace vrnic::daemon {

class SwitchLink {
 public:
  SwitchLink(Device& device, const Directory& directory, Switchboard& switchboard)
      : device_(device), directory_(directory), switchboard_(switchboard) {}

  // Takes a frame from one of the device's ports, or from kTapPort. Returns as Link::Send does.
  bool Forward(uint8_t from, const Path& path, const Burst& frame);
  // Unlearns the addresses that were seen at the device's ports.
  void Forget();

 private:
  // Leaves in `targets_` the ports that the frame goes to.
  void Choose(uint8_t from, const Path& path, const Mac& destination);

  Device& device_;
  const Directory& directory_;
  Switchboard& switchboard_;
  std::shared_ptr<MacTable> table_;  // Null until the first frame.
  uint64_t version_ = 0;             // Of the directory, when it gave `ports_`.
  std::vector<Location> ports_;
  std::vector<const Location*> targets_;
};

}  // namespace vrnic::daemon
