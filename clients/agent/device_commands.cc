// Commands about a context, its device and its ports.
#include "clients/agent/commands.h"
#include "clients/agent/device_attributes.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint64_t kDeviceClockKilohertz = 1'000'000;

absl::StatusOr<v1::Device> DeviceOf(Command& command) {
  return command.exchange().Ask(Verbs::kQueryDevice, command.About<v1::ContextRef>());
}

}  // namespace

absl::StatusOr<v1::Device> ListedDevice(Command& command) {
  VRNIC_ASSIGN_OR_RETURN(const auto listing, command.exchange().ListDevices());
  const auto device =
      std::ranges::find(listing.devices(), command.answer().file.device_index, &v1::Device::index);
  if (device == listing.devices().end()) return Error(ENODEV, "the device has gone");
  return *device;
}

absl::Status GetContext(Command& command) {
  abi::FileState& file = command.answer().file;
  if (file.has_context != 0) return Error(EINVAL, "the file has a context already");
  VRNIC_RETURN_IF_ERROR(command.provider().CheckContext(command));
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, ListedDevice(command));

  v1::OpenContextRequest request;
  request.set_device(device.name());
  request.set_ring_format(std::string(command.provider().name()));
  VRNIC_ASSIGN_OR_RETURN(const auto opened,
                         command.exchange().Change(Verbs::kOpenContext, request));
  file.has_context = 1;
  file.context = opened.context();
  command.answer().doorbell_tickets.Add(opened.doorbell_page_ticket());
  for (const uint32_t ticket : opened.doorbell_tickets()) {
    command.answer().doorbell_tickets.Add(ticket);
  }
  command.RespondWithDescriptor(offsetof(ib_uverbs_get_context_resp, async_fd),
                                opened.async_events_ticket());
  command.provider().AnswerContext(command, opened.device());
  return command.Respond(ib_uverbs_get_context_resp{
      .num_comp_vectors = opened.device().limits().completion_vectors()});
}

absl::Status QueryDevice(Command& command) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, DeviceOf(command));
  return command.Respond(DeviceAttributes(device));
}

absl::Status QueryDeviceExtended(Command& command) {
  const auto request = command.Request<ib_uverbs_ex_query_device>();
  if (request.comp_mask != 0 || request.reserved != 0) {
    return Error(EINVAL, "the query has reserved fields set");
  }
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, DeviceOf(command));
  ib_uverbs_ex_query_device_resp response{
      .base = DeviceAttributes(device),
      .response_length = command.ResponseLength<ib_uverbs_ex_query_device_resp>(),
      .cq_moderation_caps = {static_cast<uint16_t>(device.limits().max_cq_moderation_count()),
                             static_cast<uint16_t>(device.limits().max_cq_moderation_period())}};
  response.device_cap_flags_ex = response.base.device_cap_flags;
  if (HasFeature(device, v1::FEATURE_TIMESTAMPS)) {
    response.timestamp_mask = command.provider().timestamp_mask();
    response.hca_core_clock = kDeviceClockKilohertz;
  }
  const Paging paging = PagingOf(device);
  response.odp_caps = {paging.general, {paging.rc, paging.uc, paging.ud}};
  response.xrc_odp_caps = paging.xrc;
  if (const uint32_t types = RawPacketQpsWith(device, v1::FEATURE_RSS); types != 0) {
    const v1::Limits& limits = device.limits();
    response.rss_caps = {types, limits.max_indirection_tables(),
                         limits.max_indirection_table_size()};
    response.max_wq_type_rq = limits.max_qp();
  }
  if (HasFeature(device, v1::FEATURE_CHECKSUM_OFFLOAD)) {
    response.raw_packet_caps = IB_UVERBS_RAW_PACKET_CAP_IP_CSUM;
  }
  command.provider().AnswerDevice(command, device, response);
  return command.Respond(response);
}

absl::Status QueryPort(Command& command) {
  auto request = command.About<v1::QueryPortRequest>();
  request.set_port(command.Request<ib_uverbs_query_port>().port_num);
  VRNIC_ASSIGN_OR_RETURN(const v1::Port port, command.exchange().Ask(Verbs::kQueryPort, request));
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, ListedDevice(command));
  return command.Respond(PortAttributes(device, port));
}

}  // namespace vrnic::agent
