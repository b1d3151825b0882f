#include "daemon/control/cm_host.h"

namespace vrnic::daemon {
namespace {

// How soon a datagram is offered again to a link that had no room.
constexpr Duration kFullLinkPause = std::chrono::milliseconds(1);

void ListLocalAddresses(HostedDevice& hosted, std::vector<LocalAddress>& addresses) {
  const Shard::Hold hold(hosted.shard());
  const DeviceDescription& description = hosted.description();
  for (const Port& port : hosted.device().ports()) {
    for (size_t index = 0; index < port.gid_limit(); ++index) {
      const GidEntry* entry = port.FindGid(index);
      if (entry == nullptr || entry->type != GidType::kRoceV2) continue;
      addresses.push_back({.gid = entry->address.gid,
                           .namespace_id = description.namespace_id,
                           .guid = hosted.device().node_guid(),
                           .device = description.id,
                           .device_index = description.index,
                           .interface_index = entry->address.interface_index,
                           .mtu = port.mtu(),
                           .port = port.number(),
                           .gid_index = static_cast<uint8_t>(index)});
    }
  }
}

}  // namespace

CmHost::Hold::Hold(CmHost& host) : host_(host), lock_(host.mutex_) {
  host.ib_cm_.Advance(Clock::now());
}

CmHost::Hold::~Hold() {
  const Instant due = host_.Exchange();
  if (due >= host_.wakes_at_) return;
  host_.wakes_at_ = due;
  host_.engine_.management().Interrupt();
}

CmHost::CmHost(Engine& engine, Inventory& inventory)
    : engine_(engine),
      inventory_(inventory),
      ib_cm_(*this, std::random_device()()),
      rdma_cm_(*this, ib_cm_, std::random_device()()),
      thread_(&CmHost::Run, this) {}

CmHost::~CmHost() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  engine_.management().Interrupt();
  thread_.join();
}

std::vector<LocalAddress> CmHost::AddressesOf(uint64_t namespace_id) {
  std::vector<LocalAddress> addresses;
  for (const auto& device : inventory_.DevicesOf(namespace_id)) {
    ListLocalAddresses(*device, addresses);
  }
  return addresses;
}

bool CmHost::Reaches(const LocalAddress& from, const Gid& destination) {
  const std::shared_ptr<HostedDevice> device = FindDevice(from.namespace_id, from.device);
  return device != nullptr && engine_.directory().Find(device->description(), destination);
}

std::optional<Gid> CmHost::SourceOnWire(uint64_t namespace_id, const std::optional<Gid>& source,
                                        const Gid& destination, uint32_t scope) {
  const Devices devices = inventory_.DevicesOf(namespace_id);
  if (devices.empty() || devices.front()->network() == nullptr) return std::nullopt;
  const absl::StatusOr<Gid> from =
      devices.front()->network()->SourceTowards(destination, source, scope);
  return from.ok() ? std::optional(*from) : std::nullopt;
}

void CmHost::Send(const Route& route, const Mad& mad) {
  if (const auto device = FindDevice(route.local.namespace_id, route.local.device)) {
    outboxes_[device].push_back({route.ToPath(), std::make_shared<const Mad>(mad)});
  }
}

std::shared_ptr<HostedDevice> CmHost::FindDevice(uint64_t namespace_id, uint32_t id) const {
  for (const auto& device : inventory_.DevicesOf(namespace_id)) {
    if (device->description().id == id) return device;
  }
  return nullptr;
}

void CmHost::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    ib_cm_.Advance(Clock::now());
    const Instant due = wakes_at_ = Exchange();
    lock.unlock();
    engine_.management().Await(due);
    lock.lock();
  }
}

// One round, so that a flood cannot keep the lock. Whatever it brings back wakes the thread.
Instant CmHost::Exchange() {
  Flush();
  std::vector<LocalAddress> own;
  for (const ManagementInbox::Datagram& datagram : engine_.management().TakeAll()) {
    if (own.empty() || own.front().device != datagram.device) {
      own.clear();
      const auto device = FindDevice(datagram.namespace_id, datagram.device);
      if (device != nullptr) ListLocalAddresses(*device, own);
    }
    const auto at = std::ranges::find(own, datagram.path.destination, &LocalAddress::gid);
    if (at != own.end()) ib_cm_.Receive(*at, datagram.path.source, datagram.mad);
  }
  Flush();
  return std::min(ib_cm_.next_deadline(),
                  outboxes_.empty() ? kNever : Clock::now() + kFullLinkPause);
}

void CmHost::Flush() {
  for (auto& [device, outbox] : outboxes_) {
    while (!outbox.empty() && device->SendManagement(outbox.front().path, outbox.front().mad)) {
      outbox.pop_front();
    }
  }
  std::erase_if(outboxes_, [](const auto& each) { return each.second.empty(); });
}

}  // namespace vrnic::daemon
