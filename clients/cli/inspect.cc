#include "clients/cli/inspect.h"

#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

template <typename Message>
absl::StatusOr<Json> Records(const absl::StatusOr<std::vector<Message>>& messages) {
  VRNIC_RETURN_IF_ERROR(messages.status());
  Json records = Json::array();
  for (const Message& message : *messages) records.push_back(Record(message));
  return records;
}

template <auto kList>
absl::StatusOr<Json> RecordsFrom(const Admin& admin, const std::string& device) {
  return Records((admin.*kList)(device));
}

absl::StatusOr<Json> ClientRecords(const Admin& admin, const std::string& /*device*/) {
  return Records(admin.ListClients());
}

absl::StatusOr<Json> PortRecords(const Admin& admin, const std::string& device) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(device));
  Json records = Json::array();
  for (const v1::DeviceStatus& status : statuses) {
    for (const v1::Port& port : status.device().ports()) {
      records.push_back(Record(status.device(), port));
    }
  }
  return records;
}

absl::StatusOr<Json> GidRecords(const Admin& admin, const std::string& device) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(device));
  Json records = Json::array();
  for (const v1::DeviceStatus& status : statuses) {
    for (const v1::Port& port : status.device().ports()) {
      for (const v1::Gid& gid : port.gids()) records.push_back(Record(status.device(), port, gid));
    }
  }
  return records;
}

// clang-format off
constexpr Column kDeviceColumns[] = {
    {"ID", "/id"}, {"NAME", "/name"}, {"CARD", "/card"}, {"PORTS", "/port_count"},
    {"NAMESPACE", "/namespace_id"}, {"FABRIC", "/fabric"}, {"SHARD", "/shard"},
    {"SENT_BYTES", "/counters/sent_bytes"}, {"RECEIVED_BYTES", "/counters/received_bytes"}};
constexpr Column kPortColumns[] = {
    {"DEVICE", "/device"}, {"PORT", "/port"}, {"STATE", "/state"}, {"MTU", "/active_mtu"},
    {"GBPS", "/rate_gbps"}, {"LID", "/lid"}, {"MAC", "/mac"}, {"INTERFACE", "/interface"}};
constexpr Column kGidColumns[] = {
    {"DEVICE", "/device"}, {"PORT", "/port"}, {"INDEX", "/index"}, {"TYPE", "/type"},
    {"ADDRESS", "/address"}, {"INTERFACE", "/interface"}};
constexpr Column kClientColumns[] = {
    {"ID", "/id"}, {"NAME", "/name"}, {"PID", "/pid"}, {"UID", "/uid"},
    {"NAMESPACE", "/namespace_id"}, {"CONTEXTS", "/context_count"}};
constexpr Column kQpColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"QPN", "/number", true}, {"TYPE", "/type"},
    {"STATE", "/state"}, {"PAUSED", "/paused"}, {"PEER", "/peer_address"},
    {"PEER_QPN", "/peer_qp", true}, {"SEND_CQ", "/send_cq"}, {"RECEIVE_CQ", "/receive_cq"},
    {"LAST_ERROR", "/last_error"}};
constexpr Column kCqColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"CQN", "/number"}, {"CAPACITY", "/capacity"},
    {"OCCUPANCY", "/occupancy"}, {"COMPLETIONS", "/completions"}, {"OVERRUN", "/overrun"}};
constexpr Column kMrColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"KEY", "/key", true},
    {"ADDRESS", "/address", true}, {"LENGTH", "/length"}, {"SHARED", "/shared_bytes"},
    {"ACCESS", "/access"}};
// clang-format on

constexpr Resource kResources[] = {
    {"device", "Emulated cards", true, RecordsFrom<&Admin::ListDevices>, kDeviceColumns},
    {"port", "The devices' ports", true, PortRecords, kPortColumns},
    {"gid", "The ports' addresses", true, GidRecords, kGidColumns},
    {"client", "Attached processes", false, ClientRecords, kClientColumns},
    {"qp", "Queue pairs", true, RecordsFrom<&Admin::ListQps>, kQpColumns},
    {"cq", "Completion queues", true, RecordsFrom<&Admin::ListCqs>, kCqColumns},
    {"mr", "Memory regions", true, RecordsFrom<&Admin::ListMrs>, kMrColumns},
};

}  // namespace

std::span<const Resource> Resources() { return kResources; }

std::string FormatJson(const Json& value) {
  return value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<v1::DeviceStatus> OneDevice(const Admin& admin, const std::string& device) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(device));
  if (statuses.size() == 1) return statuses[0];
  return Error(EINVAL, "\"%s\" names %d devices; give an id from `vrnic device list`", device,
               statuses.size());
}

absl::StatusOr<std::string> List(const Resource& resource, const std::string& device, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect());
  VRNIC_ASSIGN_OR_RETURN(const Json records, resource.list(admin, device));
  return json ? FormatJson(records) : FormatTable(resource.columns, records);
}

absl::StatusOr<std::string> ShowDevice(const std::string& device, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect());
  VRNIC_ASSIGN_OR_RETURN(const v1::DeviceStatus status, OneDevice(admin, device));
  Json record = Record(status);
  if (json) return FormatJson(record);
  record.erase("limits");  // They would push the counters off the screen.
  return FormatFields(record);
}

}  // namespace vrnic::cli
