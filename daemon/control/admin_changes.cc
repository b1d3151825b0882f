#include "daemon/control/admin_changes.h"

#include "daemon/control/admin_records.h"
#include "daemon/control/conversions.h"

namespace vrnic::daemon::admin {
namespace {

absl::StatusOr<std::shared_ptr<HostedDevice>> SelectOne(Inventory& inventory,
                                                        const std::string& id_or_name) {
  VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory.Select(id_or_name));
  if (!id_or_name.empty() && devices.size() == 1) return devices.front();
  return Error(EINVAL, "'%s' does not name exactly one device; give its id", id_or_name);
}

// Runs `change` with the shard held, and describes the port afterwards.
template <typename Request>
absl::Status ChangePort(Inventory& inventory, const Request& request, v1::Port& response,
                        absl::FunctionRef<absl::Status(HostedDevice&, Port&)> change) {
  VRNIC_ASSIGN_OR_RETURN(const auto hosted, SelectOne(inventory, request.device()));
  const Shard::Hold hold(hosted->shard());
  VRNIC_ASSIGN_OR_RETURN(Port * port, hosted->device().FindPort(request.port()));
  VRNIC_RETURN_IF_ERROR(change(*hosted, *port));
  response = ToMessage(hosted->device(), *port);
  return absl::OkStatus();
}

absl::StatusOr<Gid> ParseUnicast(const std::string& text) {
  const std::optional<Gid> gid = Gid::Parse(text);
  if (gid && !gid->IsMulticast() && gid != Gid() && gid != Gid::FromIpv4({})) return *gid;
  return Error(EINVAL, "'%s' is not a unicast IPv4 or IPv6 address", text);
}

}  // namespace

absl::Status SetPortState(Inventory& inventory, const v1::SetPortStateRequest& request,
                          v1::Port& response) {
  return ChangePort(inventory, request, response, [&](HostedDevice& hosted, Port& port) {
    hosted.device().SetPortActive(port, request.active());
    return absl::OkStatus();
  });
}

absl::Status SetPortMtu(Inventory& inventory, const v1::SetPortMtuRequest& request,
                        v1::Port& response) {
  return ChangePort(inventory, request, response, [&](HostedDevice& hosted, Port& port) {
    return hosted.device().LimitPortMtu(port, request.mtu());
  });
}

absl::Status AddGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response) {
  VRNIC_ASSIGN_OR_RETURN(const Gid address, ParseUnicast(request.address()));
  return ChangePort(inventory, request, response, [&](HostedDevice& hosted, Port& port) {
    return hosted.AddAddress(port, address);
  });
}

absl::Status DeleteGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response) {
  VRNIC_ASSIGN_OR_RETURN(const Gid address, ParseUnicast(request.address()));
  return ChangePort(inventory, request, response, [&](HostedDevice& hosted, Port& port) {
    return hosted.DeleteAddress(port, address);
  });
}

void RemoveDevice(HostedDevice& hosted, CmHost& cm) {
  // First while the device can still tell the ids' peers, and then for ids that came meanwhile.
  CmHost::Hold(cm)->RemoveDevice(hosted.description().id);
  hosted.Remove();
  CmHost::Hold(cm)->RemoveDevice(hosted.description().id);
}

absl::Status DeleteDevice(Inventory& inventory, CmHost& cm, const v1::DeleteDeviceRequest& request,
                          v1::DeviceStatus& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto hosted, SelectOne(inventory, request.device()));
  {
    const Shard::Hold hold(hosted->shard());
    response = StatusRecord(hosted->device());
  }
  RemoveDevice(*hosted, cm);
  return absl::OkStatus();
}

absl::Status SetQpsPaused(Inventory& inventory, const v1::SetQpsPausedRequest& request,
                          v1::ListQpsResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto hosted, SelectOne(inventory, request.device()));
  const Shard::Hold hold(hosted->shard());
  Device& device = hosted->device();
  if (request.has_qp()) {
    QueuePair* qp = device.qps().Find(request.qp());
    if (qp == nullptr) return Error(ENOENT, "%s has no QP %#x", device.name(), request.qp());
    qp->SetPaused(request.paused());
    *response.add_qps() = QpRecord(*qp);
    return absl::OkStatus();
  }
  if (!request.has_cq()) return Error(EINVAL, "name a QP or a CQ");
  const CompletionQueue* cq = device.cqs().Find(request.cq());
  if (cq == nullptr) return Error(ENOENT, "%s has no CQ %d", device.name(), request.cq());
  device.SetPaused(*cq, request.paused());
  for (const auto& [number, qp] : device.qps()) {
    if (qp->Uses(*cq)) *response.add_qps() = QpRecord(*qp);
  }
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::admin
