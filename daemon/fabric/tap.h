// A tap interface of the user's, as one more port of a fabric's switch.
#pragma once

#include <string>

#include "daemon/fabric/switch_link.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Attaches to a tap that exists in the daemon's network namespace. It never makes one.
absl::StatusOr<ipc::UniqueFd> OpenTap(const std::string& name);

// It runs on the shard of the device whose SPEC named it, and its drops count as that device's.
class Tap final : public Task, public Switchboard::Detour {
 public:
  Tap(ipc::UniqueFd file, Device& device, SwitchLink& link)
      : Task(device.host().scheduler()), file_(std::move(file)), device_(device), link_(link) {}

  int file() const { return file_.get(); }

  // Reads frames, and gives them to the switch.
  void Run() override;
  void Receive(uint8_t port, const Path& path, const Burst& frame) override;

 private:
  ipc::UniqueFd file_;
  Device& device_;
  SwitchLink& link_;
  // A frame for which the switch has had no room yet. The byte to spare shows one that is too long.
  std::array<std::byte, kLongestFrameBytes + 1> frame_;
  size_t length_ = 0;
};

}  // namespace vrnic::daemon
