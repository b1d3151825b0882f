#include "daemon/control/cm_host.h"

namespace vrnic::daemon {
namespace {

// How soon a datagram is offered again to a link that had no room.
constexpr Duration kFullLinkPause = std::chrono::milliseconds(1);

void ListLocalAddresses(HostedDevice& hosted, std::vector<LocalAddress>& addresses) {
  const Shard::Hold hold(hosted.shard());
  const DeviceDescription& description = hosted.description();
  for (const Port& port : hosted.device().ports()) {
    const auto add = [&](const InterfaceAddress& address, size_t gid_index) {
      addresses.push_back({.gid = address.gid,
                           .namespace_id = description.namespace_id,
                           .guid = hosted.device().node_guid(),
                           .device = description.id,
                           .device_index = description.index,
                           .interface_index = address.interface_index,
                           .mtu = port.mtu(),
                           .port = port.number(),
                           .gid_index = static_cast<uint8_t>(gid_index),
                           .protocol = description.protocol});
    };
    if (description.protocol == Protocol::kIwarp) {
      for (const InterfaceAddress& address : port.addresses()) add(address, 0);
    }
    for (size_t index = 0; index < port.gid_limit(); ++index) {
      const GidEntry* entry = port.FindGid(index);
      if (entry != nullptr && entry->type == GidType::kRoceV2) add(entry->address, index);
    }
  }
}

}  // namespace

CmHost::Hold::Hold(CmHost& host) : host_(host), lock_(host.mutex_) { host.Advance(); }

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
      iwarp_(engine, inventory, *this),
      rdma_cm_(*this, ib_cm_, std::random_device()(), &iwarp_.cm()),
      thread_(&CmHost::Run, this),
      iwarp_thread_(&CmHost::RunIwarp, this) {}

CmHost::~CmHost() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  engine_.management().Interrupt();
  iwarp_.Interrupt();
  thread_.join();
  iwarp_thread_.join();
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
  if (device == nullptr) return false;
  const std::optional<Location> there =
      engine_.directory().Find(device->description(), destination);
  const auto peer = there ? FindDevice(there->namespace_id, there->device) : nullptr;
  return peer != nullptr && peer->description().protocol == from.protocol;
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

void CmHost::Advance() {
  const Instant now = Clock::now();
  ib_cm_.Advance(now);
  iwarp_.cm().Advance(now);
}

void CmHost::RunIwarp() {
  while (true) {
    iwarp_.Await();
    const Hold hold(*this);
    if (stopping_) return;
    iwarp_.Poll();
  }
}

void CmHost::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    Advance();
    const Instant due = wakes_at_ = Exchange();
    lock.unlock();
    engine_.management().Await(due);
    lock.lock();
  }
}

// One round, so that a flood cannot keep the lock. Whatever it brings back wakes the thread.
Instant CmHost::Exchange() {
  iwarp_.Deliver();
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
  return std::min({ib_cm_.next_deadline(), iwarp_.cm().next_deadline(), iwarp_.next_deadline(),
                   outboxes_.empty() ? kNever : Clock::now() + kFullLinkPause});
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
