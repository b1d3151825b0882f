// Contexts, and the queries of a device and its ports.
#include "absl/strings/str_cat.h"
#include "daemon/control/verbs.h"

namespace vrnic::daemon::verbs {
namespace {

// vrnic counts for the whole device, so each port shows the same figures.
void AddHardwareCounters(HostedDevice& hosted, v1::ListVisibleDevicesResponse& response) {
  const DeviceDescription& description = hosted.description();
  for (const HardwareCounter& counter : hosted.model().counters) {
    for (uint32_t port = 1; port <= (counter.of_device ? 1 : description.ports); ++port) {
      v1::HardwareCounter& added = *response.add_hardware_counters();
      const std::string file(counter.file);
      added.set_device(description.index);
      added.set_file(counter.of_device ? file : absl::StrCat("ports/", port, "/", file));
      added.set_value(counter.read(hosted.device().counters()));
    }
  }
}

// The new context is among them already, so two clients cannot both take the last place.
absl::Status CheckContextCount(HostedDevice& hosted) {
  const Shard::Hold hold(hosted.shard());
  Device& device = hosted.device();
  if (device.contexts().size() <= device.limits().max_contexts) return absl::OkStatus();
  return Error(ENOMEM, "%s has no room for another context: its limit is %d", device.name(),
               device.limits().max_contexts);
}

}  // namespace

absl::Status ListDevices(Client& client, const v1::ListVisibleDevicesRequest& /*request*/,
                         v1::ListVisibleDevicesResponse& response) {
  for (const auto& device : client.devices()) {
    const Shard::Hold hold(device->shard());
    *response.add_devices() = ToMessage(device->device());
    AddHardwareCounters(*device, response);
  }
  return absl::OkStatus();
}

absl::Status OpenContext(Client& client, const v1::OpenContextRequest& request,
                         v1::OpenContextResponse& response) {
  const Devices devices = client.devices();
  const auto found = std::ranges::find(
      devices, request.device(), [](const auto& device) { return device->description().name; });
  if (found == devices.end()) {
    return Error(ENODEV, "this network namespace has no device '%s'", request.device());
  }
  VRNIC_ASSIGN_OR_RETURN(const RingFormat* format,
                         FindRingFormat((*found)->model(), request.ring_format()));
  HostedContext::Descriptors descriptors;
  VRNIC_ASSIGN_OR_RETURN(const uint32_t id, client.OpenContext(*found, *format, descriptors));
  if (absl::Status room = CheckContextCount(**found); !room.ok()) {
    client.CloseContext(id).IgnoreError();
    return room;
  }
  response.set_context(id);
  response.set_doorbell_page_ticket(client.Offer(std::move(descriptors.doorbell_page)));
  for (ipc::UniqueFd& eventfd : descriptors.eventfds) {
    response.add_doorbell_tickets(client.Offer(std::move(eventfd)));
  }
  response.set_async_events_ticket(client.Offer(std::move(descriptors.async_events)));
  const Shard::Hold hold((*found)->shard());
  *response.mutable_device() = ToMessage((*found)->device());
  return absl::OkStatus();
}

absl::Status CloseContext(Client& client, const v1::ContextRef& request, v1::Done& /*response*/) {
  return client.CloseContext(request.context());
}

absl::Status QueryDevice(Client& client, const v1::ContextRef& request, v1::Device& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  response = ToMessage(context->device());
  return absl::OkStatus();
}

absl::Status QueryPort(Client& client, const v1::QueryPortRequest& request, v1::Port& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(const Port* port, context->device().FindPort(request.port()));
  response = ToMessage(context->device(), *port);
  return absl::OkStatus();
}

absl::Status QueryGid(Client& client, const v1::QueryTableRequest& request, v1::Gid& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(const GidEntry* entry,
                         context->device().FindGid(request.port(), request.index()));
  response = ToMessage(request.index(), *entry);
  return absl::OkStatus();
}

absl::Status QueryPkey(Client& client, const v1::QueryTableRequest& request,
                       v1::QueryPkeyResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(const Port* port, context->device().FindPort(request.port()));
  if (request.index() >= port->pkeys().size()) {
    return Error(EINVAL, "the port's P_Key table ends before index %d", request.index());
  }
  response.set_pkey(port->pkeys()[request.index()]);
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::verbs
