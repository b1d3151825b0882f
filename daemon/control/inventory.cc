#include "daemon/control/inventory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <random>

#include "daemon/control/interfaces.h"

namespace vrnic::daemon {
namespace {

absl::StatusOr<uint64_t> NamespaceId(int network) {
  struct statfs file_system {};
  struct stat info {};
  if (fstatfs(network, &file_system) != 0 || file_system.f_type != NSFS_MAGIC ||
      ioctl(network, NS_GET_NSTYPE) != CLONE_NEWNET || fstat(network, &info) != 0) {
    return Error(EINVAL, "the namespace descriptor is not a network namespace");
  }
  return info.st_ino;
}

InterfaceAddress OnLoopback(const Gid& gid) { return {gid, "lo", 1}; }

// A removed device keeps its place in its namespace, so that the others keep their addresses.
Devices WithoutRemoved(Devices devices) {
  std::erase_if(devices, [](const auto& device) { return device->removed(); });
  return devices;
}

// IPv4 before IPv6, then link-local, and loopback last.
int RankOf(const InterfaceAddress& address) {
  const Gid& gid = address.gid;
  return (gid.IsLoopback() ? 4 : gid.IsLinkLocal() ? 2 : 0) + (gid.IsIpv4() ? 0 : 1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Inventory>> Inventory::Create(Engine& engine,
                                                             std::vector<DeviceSpec> specs,
                                                             bool wire) {
  auto inventory = std::make_unique<Inventory>(engine, std::move(specs), wire);
  NamespaceDescriptors own{.network =
                               ipc::UniqueFd(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC))};
  if (!own.network.valid()) {
    return SystemError("vrnicd needs /proc, and cannot open /proc/self/ns/net");
  }
  own.routes.Reset(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (wire) {
    own.udp_ipv4.Reset(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    own.udp_ipv6.Reset(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  }
  VRNIC_RETURN_IF_ERROR(inventory->Join(std::move(own)).status());
  return inventory;
}

Inventory::Inventory(Engine& engine, std::vector<DeviceSpec> specs, bool wire)
    : engine_(engine),
      specs_(std::move(specs)),
      wire_(wire),
      serial_base_(wire ? std::random_device()() : 0) {}

absl::StatusOr<uint64_t> Inventory::Join(NamespaceDescriptors descriptors) {
  std::optional<uint64_t> id;
  std::optional<std::vector<InterfaceAddress>> addresses;
  if (descriptors.network.valid()) {
    VRNIC_ASSIGN_OR_RETURN(id, NamespaceId(descriptors.network.get()));
  }
  if (descriptors.routes.valid()) {
    VRNIC_ASSIGN_OR_RETURN(addresses, ListAddresses(descriptors.routes.get()));
  }
  // Without its namespace, there is no telling whose addresses these are.
  if (!id) addresses.reset();

  const std::lock_guard lock(mutex_);
  if (!own_namespace_) own_namespace_ = id;
  if (!id) id = own_namespace_;
  if (!namespaces_.contains(*id)) {
    VRNIC_ASSIGN_OR_RETURN(Namespace made, MakeNamespace(*id, std::move(descriptors)));
    namespaces_.emplace(*id, std::move(made));
    if (!addresses) addresses.emplace();
  }
  Namespace& joined = namespaces_.at(*id);
  ++joined.members;
  if (addresses) {
    if (wire_) joined.network->SetAddresses(*addresses);
    Address(joined.devices, *std::move(addresses), id == own_namespace_);
  }
  return *id;
}

absl::StatusOr<Inventory::Namespace> Inventory::MakeNamespace(uint64_t id,
                                                              NamespaceDescriptors descriptors) {
  Namespace made{.descriptor = std::move(descriptors.network)};
  if (wire_) {
    made.network = std::make_shared<Network>(std::move(descriptors.routes), id == own_namespace_);
  }
  made.devices = MakeDevices(id, made.network);
  Devices on_udp = made.devices;
  std::erase_if(on_udp, [](const auto& device) {
    return !device->description().wire || device->description().protocol != Protocol::kRoce;
  });
  if (on_udp.empty()) return made;
  VRNIC_ASSIGN_OR_RETURN(auto sockets, RoceSockets::Bind(std::move(descriptors.udp_ipv4),
                                                         std::move(descriptors.udp_ipv6)));
  VRNIC_ASSIGN_OR_RETURN(made.sockets, HostedSockets::Open(std::move(sockets), std::move(on_udp),
                                                           engine_.directory()));
  return made;
}

void Inventory::Leave(uint64_t namespace_id) {
  const std::lock_guard lock(mutex_);
  Namespace& left = namespaces_.at(namespace_id);
  if (--left.members != 0) return;
  for (const auto& device : left.devices) device->Unplug();
  namespaces_.erase(namespace_id);
}

Devices Inventory::DevicesOf(uint64_t namespace_id) const {
  const std::lock_guard lock(mutex_);
  const auto found = namespaces_.find(namespace_id);
  return found == namespaces_.end() ? Devices() : WithoutRemoved(found->second.devices);
}

Devices Inventory::AllDevices() const {
  Devices all;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, each] : namespaces_) {
    all.insert(all.end(), each.devices.begin(), each.devices.end());
  }
  std::ranges::sort(all, {}, [](const auto& device) { return device->description().id; });
  return WithoutRemoved(std::move(all));
}

absl::StatusOr<Devices> Inventory::Select(const std::string& id_or_name) const {
  Devices devices = AllDevices();
  if (id_or_name.empty()) return devices;
  std::erase_if(devices, [&](const auto& device) {
    const DeviceDescription& description = device->description();
    return description.name != id_or_name && std::to_string(description.id) != id_or_name;
  });
  if (devices.empty()) return Error(ENODEV, "there is no device '%s'", id_or_name);
  return devices;
}

Devices Inventory::MakeDevices(uint64_t namespace_id, const std::shared_ptr<Network>& network) {
  Devices devices;
  std::map<const Model*, uint32_t> made;
  for (const DeviceSpec& spec : specs_) {
    const std::string model(spec.model->name);
    const uint32_t shard = spec.shard.value_or(devices_made_ % engine_.shards());
    DeviceDescription description{.id = ++devices_made_,
                                  .index = static_cast<uint32_t>(devices.size()),
                                  .name = model + "_" + std::to_string(made[spec.model]++),
                                  .model = model,
                                  .namespace_id = namespace_id,
                                  .fabric = spec.fabric,
                                  .shard = shard,
                                  .ports = spec.ports,
                                  .link = spec.link,
                                  .protocol = spec.protocol,
                                  .congestion = spec.congestion,
                                  .wire = wire_ && spec.link == LinkLayer::kEthernet,
                                  .serial_base = serial_base_,
                                  .card = spec.card,
                                  .pkeys = spec.pkeys};
    devices.push_back(std::make_shared<HostedDevice>(std::move(description), *spec.model,
                                                     engine_.shard(shard), engine_.directory(),
                                                     engine_.management(), network));
  }
  return devices;
}

void Inventory::Address(const Devices& devices, std::vector<InterfaceAddress> addresses,
                        bool is_own) const {
  const InterfaceAddress localhost = OnLoopback(Gid::FromIpv4({127, 0, 0, 1}));
  if (std::ranges::find(addresses, localhost.gid, &InterfaceAddress::gid) == addresses.end()) {
    addresses.push_back(localhost);
  }
  std::ranges::stable_sort(addresses, {}, RankOf);
  const auto on_its_interface = [&](const Gid& gid) {
    const auto found = std::ranges::find(addresses, gid, &InterfaceAddress::gid);
    return found != addresses.end() ? *found : OnLoopback(gid);
  };

  uint32_t ordinal = 0;
  for (const auto& device : devices) {
    if (device->description().link == LinkLayer::kEthernet) ordinal += device->description().ports;
  }
  // The first Ethernet port goes last, and so takes only what no other port was given.
  for (size_t index = devices.size(); index-- != 0;) {
    HostedDevice& device = *devices[index];
    for (auto port = static_cast<uint8_t>(device.description().ports); port != 0; --port) {
      const Gid link_local = Gid::LinkLocal(device.device().port(port).mac());
      if (device.description().link == LinkLayer::kInfiniband) {
        device.SetAddresses(port, {{link_local}});
        continue;
      }
      const bool is_first = --ordinal == 0;
      std::vector<InterfaceAddress> own;
      // An address has one owner, so the copies that other namespaces get cannot have it too.
      if (port == 1 && is_own && specs_[index].address) {
        own.push_back(on_its_interface(*specs_[index].address));
      } else if (!is_first) {
        own.push_back(OnLoopback(Gid::FromIpv4(
            {127, static_cast<uint8_t>(ordinal >> 8), static_cast<uint8_t>(ordinal), 1})));
      }
      if (is_first) own.insert(own.end(), addresses.begin(), addresses.end());
      own.insert(own.begin(), {link_local, own.front().interface, own.front().interface_index});
      device.SetAddresses(port, std::move(own));
    }
  }
}

}  // namespace vrnic::daemon
