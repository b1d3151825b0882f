#include "daemon/engine/hosted_device.h"

#include "daemon/lab/device_faults.h"
#include "daemon/transport/dc_target.h"
#include "daemon/transport/endpoint.h"
#include "daemon/transport/ethernet/endpoint.h"
#include "daemon/transport/iwarp/endpoint.h"
#include "daemon/wire/roce_packet.h"

namespace vrnic::daemon {

HostedDevice::HostedDevice(DeviceDescription description, const Model& model, Shard& shard,
                           Directory& directory, ManagementInbox& management,
                           std::shared_ptr<Network> network)
    : model_(model),
      shard_(shard),
      directory_(directory),
      management_(management),
      network_(std::move(network)),
      device_(std::move(description), *this, &shard.observer()),
      link_(device_, directory, shard.switchboard()) {
  const Shard::Hold hold(shard_);
  shard_.switchboard().Add(device_);
  for (const Port& port : device_.ports()) {
    if (port.link() != LinkLayer::kInfiniband) continue;
    device_.port(port.number()).set_lid(directory.AssignLid(device_.description(), port));
  }
}

HostedDevice::~HostedDevice() {
  const Shard::Hold hold(shard_);
  DetachTap();
  shard_.switchboard().Remove(device_);
  faults_.reset();
}

DeviceFaults& HostedDevice::faults() {
  if (faults_ == nullptr)
    faults_ = std::make_unique<DeviceFaults>(device_, link_, shard_.switchboard());
  return *faults_;
}

void HostedDevice::SetAddresses(uint8_t port, std::vector<InterfaceAddress> addresses) {
  const Shard::Hold hold(shard_);
  addresses_[port - 1].set_given(std::move(addresses));
  Readdress(device_.port(port));
}

void HostedDevice::Readdress(Port& target) {
  std::vector<InterfaceAddress> addresses;
  if (!unplugged_) addresses = addresses_[target.number() - 1].Wanted();
  addresses = directory_.Assign(description(), target, std::move(addresses));
  device_.SetPortAddresses(target, addresses);
  if (const auto mtu = network_ != nullptr ? network_->MtuOf(addresses) : std::nullopt) {
    device_.SetPortMtu(target, std::max(PathMtuWithin(*mtu), 256U));
  }
}

void HostedDevice::SetSockets(RoceSockets* sockets) {
  const Shard::Hold hold(shard_);
  wire_link_.reset();
  link_.set_gateway(sockets != nullptr ? &wire_link_.emplace(device_, *sockets) : nullptr);
}

absl::Status HostedDevice::AttachTap(const std::string& name) {
  VRNIC_ASSIGN_OR_RETURN(ipc::UniqueFd file, OpenTap(name));
  const Shard::Hold hold(shard_);
  tap_ = std::make_unique<Tap>(std::move(file), device_, link_.switch_link());
  shard_.switchboard().SetTap(device_, tap_.get());
  directory_.SetHasTap(description(), true);
  return shard_.Watch(tap_->file(), Poller::Interest::kInput, *tap_);
}

void HostedDevice::DetachTap() {
  if (tap_ == nullptr) return;
  directory_.SetHasTap(description(), false);
  shard_.switchboard().SetTap(device_, nullptr);
  shard_.Ignore(tap_->file());
  tap_.reset();
}

void HostedDevice::Unplug() {
  const Shard::Hold hold(shard_);
  unplugged_ = true;
  DetachTap();
  for (const Port& port : device_.ports()) {
    Readdress(device_.port(port.number()));
    device_.port(port.number()).set_lid(0);
  }
}

bool HostedDevice::SendManagement(const Path& path, const std::shared_ptr<const Mad>& mad) {
  const std::shared_ptr<const void> owner = mad;
  const Shard::Hold hold(shard_);
  const Burst datagram{.service = QpType::kUd,
                       .operation = Operation::kSend,
                       .destination_qp = kManagementQpn,
                       .psn = management_psn_,
                       .mtu = sizeof(Mad),
                       .payload = {.bytes = std::as_bytes(std::span(*mad)), .owner = &owner},
                       .source_qp = kManagementQpn,
                       .qkey = kManagementQkey};
  if (!link_.Send(path, datagram)) return false;
  management_psn_ = management_psn_ + 1;
  device_.counters().CountDeparture(path.port, 1, datagram.bytes());
  return true;
}

bool HostedDevice::ReceiveManagement(const Path& path, std::span<const std::byte> mad) {
  ManagementInbox::Datagram datagram{description().namespace_id, description().id, path};
  memcpy(datagram.mad.data(), mad.data(), datagram.mad.size());
  return management_.Post(datagram);
}

std::unique_ptr<QpTransport> HostedDevice::MakeTransport(QueuePair& qp) {
  if (description().protocol == Protocol::kIwarp) {
    return std::make_unique<IwarpEndpoint>(qp, shard_.scheduler(), shard_.copies());
  }
  if (CarriesFrames(qp.type())) {
    return std::make_unique<EthernetEndpoint>(qp, shard_.scheduler(), shard_.copies(), link_);
  }
  if (qp.type() == QpType::kDct) {
    return std::make_unique<DcTarget>(qp, shard_.scheduler(), shard_.copies(), link_);
  }
  return std::make_unique<Endpoint>(qp, shard_.scheduler(), shard_.copies(), link_);
}

std::optional<Mac> HostedDevice::Resolve(const Gid& destination) {
  const std::optional<Location> location = directory_.Find(description(), destination);
  if (!location) return std::nullopt;
  return location->mac;
}

absl::Status HostedDevice::CheckWireRoute(const Path& path) {
  return network_->SourceTowards(path.destination, path.source).status();
}

absl::Status HostedDevice::JoinGroup(const Gid& group, uint8_t port) {
  return wire_link_ ? wire_link_->Join(group, port) : absl::OkStatus();
}

void HostedDevice::LeaveGroup(const Gid& group) {
  if (wire_link_) wire_link_->Leave(group);
}

}  // namespace vrnic::daemon
