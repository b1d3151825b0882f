#include "daemon/control/admin_changes.h"

#include <algorithm>

#include "daemon/control/admin_records.h"
#include "daemon/control/conversions.h"
#include "daemon/control/users.h"

namespace vrnic::daemon::admin {
namespace {

// Runs `change` with the shard held, and describes the port afterwards.
template <typename Request>
absl::Status ChangePort(Inventory& inventory, const Request& request, v1::Port& response,
                        absl::FunctionRef<absl::Status(HostedDevice&, Port&)> change) {
  VRNIC_ASSIGN_OR_RETURN(const auto hosted, inventory.SelectOne(request.device()));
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

absl::Status CreateDevice(const Served& served, const v1::CreateDeviceRequest& request,
                          v1::DeviceStatus& response) {
  DevicePlan plan{.name = request.name()};
  VRNIC_ASSIGN_OR_RETURN(plan.spec, DeviceSpec::Parse(request.model()));
  for (const std::string& user : request.allowed_users()) {
    VRNIC_ASSIGN_OR_RETURN(plan.allowed_users.emplace_back(), FindUser(user));
  }
  VRNIC_ASSIGN_OR_RETURN(const auto device, served.devices.Create(std::move(plan)));
  response = StatusRecord(*device, served.inventory.Plans());
  return absl::OkStatus();
}

absl::Status DeleteDevice(const Served& served, const v1::DeleteDeviceRequest& request,
                          v1::DeviceStatus& response) {
  return served.devices.Delete(request.device(), [&](HostedDevice& device) {
    response = StatusRecord(device, served.inventory.Plans());
  });
}

absl::Status DisconnectClient(ClientRegistry& clients, const v1::DisconnectClientRequest& request,
                              v1::Client& response) {
  for (const auto& client : clients.All()) {
    if (client->identity().id != request.id()) continue;
    response = ClientRecord(*client);
    if (clients.Disconnect(*client)) return absl::OkStatus();
    return Error(ETIMEDOUT, "client %d is cut off, but its objects wait for memory that is stuck",
                 request.id());
  }
  return Error(ENOENT, "there is no client %d", request.id());
}

absl::Status SetQpsPaused(Inventory& inventory, const v1::SetQpsPausedRequest& request,
                          v1::ListQpsResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto hosted, inventory.SelectOne(request.device()));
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
  std::sort(response.mutable_qps()->pointer_begin(), response.mutable_qps()->pointer_end(),
            [](const v1::Qp* a, const v1::Qp* b) { return a->number() < b->number(); });
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::admin
