#include "daemon/fabric/switch_link.h"

#include <algorithm>

#include "daemon/wire/ethernet_frame.h"

namespace vrnic::daemon {
namespace {

// Ports whose ids are the same get each other's frames, as they do when those are flooded.
MacTable::PortId SwitchPortId(uint32_t device, uint8_t port) { return device << 3 | (port + 1); }

}  // namespace

bool SwitchLink::Forward(uint8_t from, const Path& path, const Burst& frame) {
  if (const uint64_t version = directory_.version(); version != version_) [[unlikely]] {
    version_ = version;
    ports_ = directory_.SwitchPorts(device_.description());
    table_ = directory_.MacTableOf(device_.description());
  }
  if (const Mac source = SourceMacOf(frame.payload.bytes); !IsGroup(source)) {
    table_->Learn(source, SwitchPortId(device_.description().id, from));
  }
  Choose(from, path, DestinationMacOf(frame.payload.bytes));
  if (!std::ranges::all_of(targets_, [&](const auto* to) { return switchboard_.HasRoom(*to); })) {
    return false;
  }
  if (device_.observer().capturing()) device_.observer().OnDeparture(device_, path, frame);
  for (const Location* to : targets_) {
    if (!switchboard_.Forward(*to, path, frame)) {
      device_.Count(Drop::kCongestion, 1, {&path, &frame});
    }
  }
  return true;
}

// A frame may go back to the port that it came from, for the other programs there.
void SwitchLink::Choose(uint8_t from, const Path& path, const Mac& destination) {
  const auto choose = [this](const auto& wanted) {
    for (const Location& to : ports_) {
      if (wanted(to)) targets_.push_back(&to);
    }
    return !targets_.empty();
  };
  targets_.clear();
  if (path.destination == path.source) {
    choose([&](const Location& to) { return to.mac == device_.port(from).mac(); });
    return;
  }
  const std::optional<MacTable::PortId> learnt = table_->Find(destination);
  if (!choose([&](const Location& to) { return to.port != kTapPort && to.mac == destination; }) &&
      !choose([&](const Location& to) { return SwitchPortId(to.device, to.port) == learnt; })) {
    choose([](const Location& /*to*/) { return true; });
  }
  // Taps may be joined outside too, and there is no spanning tree to break that loop.
  if (from == kTapPort)
    std::erase_if(targets_, [](const auto* to) { return to->port == kTapPort; });
}

void SwitchLink::Forget() {
  if (table_ == nullptr) return;
  for (const Port& port : device_.ports()) {
    table_->Forget(SwitchPortId(device_.description().id, port.number()));
  }
}

}  // namespace vrnic::daemon
