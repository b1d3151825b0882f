#include "clients/cli/records.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace vrnic::cli {
namespace {

// In groups of four digits, as sysfs shows GUIDs and GIDs.
std::string Grouped(const std::string& hex) {
  return absl::StrJoin(absl::StrSplit(hex, absl::ByLength(4)), ":");
}

Json SortedByName(const google::protobuf::Map<std::string, uint64_t>& counts) {
  return std::map<std::string, uint64_t>(counts.begin(), counts.end());
}

// For a message whose fields are all uint32.
Json NumberFields(const google::protobuf::Message& message) {
  Json fields = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = message.GetDescriptor()->field(i);
    fields[field->name()] = message.GetReflection()->GetUInt32(message, field);
  }
  return fields;
}

Json GrantedAccess(const v1::Access& access) {
  std::vector<const google::protobuf::FieldDescriptor*> granted;
  v1::Access::GetReflection()->ListFields(access, &granted);
  Json names = Json::array();
  for (const auto* field : granted) names.push_back(field->name());
  return names;
}

template <typename Features>
std::vector<std::string> FeatureWords(const Features& features) {
  std::vector<std::string> words;
  words.reserve(features.size());
  for (const int feature : features)
    words.push_back(EnumWord(v1::Feature_Name(feature), "FEATURE_"));
  return words;
}

std::vector<uint32_t> PkeysInUse(const v1::Port& port) {
  return {port.pkeys().begin(), std::ranges::find(port.pkeys(), 0)};
}

Json TerminateFields(const v1::Terminate& terminate) {
  return {{"sent", terminate.sent()},
          {"header", absl::BytesToHexString(terminate.header())},
          {"cause", terminate.cause()},
          {"explanation", terminate.explanation()}};
}

Json IwarpFields(const v1::IwarpConnection& connection) {
  return {
      {"local_address", connection.local_address()},
      {"remote_address", connection.remote_address()},
      {"initiator", connection.initiator()},
      {"mpa_revision", connection.mpa_revision()},
      {"crc", connection.crc()},
      {"markers_sent", connection.markers_sent()},
      {"markers_received", connection.markers_received()},
      {"peer_to_peer", connection.peer_to_peer()},
      {"ord", connection.ord()},
      {"ird", connection.ird()},
      {"awaits_first_message", connection.awaits_first_message()},
      {"terminate", connection.has_terminate() ? TerminateFields(connection.terminate()) : Json()}};
}

Json OfPort(const v1::Device& device, const v1::Port& port, const Json& fields) {
  Json record = {{"device", device.name()}, {"device_id", device.id()}, {"port", port.number()}};
  record.update(fields);
  return record;
}

Json OfOwner(const v1::Owner& owner, const Json& fields) {
  Json record = {
      {"device", owner.device()}, {"device_id", owner.device_id()}, {"client_id", owner.client()}};
  record.update(fields);
  return record;
}

}  // namespace

std::string EnumWord(const std::string& name, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(name, prefix));
}

Json Record(const v1::DeviceStatus& status) {
  const v1::Device& device = status.device();
  const uint64_t firmware = device.identity().firmware_version();
  return {
      {"id", device.id()},
      {"name", device.name()},
      {"model", device.model()},
      {"card", device.identity().card()},
      {"firmware_version",
       absl::StrFormat("%d.%d.%d", firmware >> 32, firmware >> 16 & 0xffff, firmware & 0xffff)},
      {"node_guid", Grouped(absl::StrFormat("%016x", device.node_guid()))},
      {"namespace_id", device.namespace_id()},
      {"fabric", device.fabric()},
      {"shard", device.shard()},
      {"port_count", device.ports_size()},
      {"allowed_users", std::vector(status.allowed_users().begin(), status.allowed_users().end())},
      {"features", FeatureWords(device.features())},
      {"native_only_features", FeatureWords(device.native_only_features())},
      {"limits", NumberFields(device.limits())},
      {"counters", SortedByName(status.counters())},
      {"errors", SortedByName(status.errors())},
      {"drops", SortedByName(status.drops())},
  };
}

Json Record(const v1::Device& device, const v1::Port& port) {
  return OfPort(device, port,
                {
                    {"state", port.active() ? "active" : "down"},
                    {"active_mtu", port.active_mtu()},
                    {"max_mtu", port.max_mtu()},
                    {"rate_gbps", port.lanes() * port.lane_gbps()},
                    {"mac", port.mac()},
                    {"interface", port.interface()},
                    {"link_layer", EnumWord(v1::LinkLayer_Name(port.link_layer()), "LINK_LAYER_")},
                    {"lid", port.lid()},
                    {"qkey_violations", port.qkey_violations()},
                    {"addresses", std::vector(port.addresses().begin(), port.addresses().end())},
                    {"pkeys", PkeysInUse(port)},
                    {"pkey_violations", port.pkey_violations()},
                });
}

Json Record(const v1::Device& device, const v1::Port& port, const v1::Gid& gid) {
  return OfPort(device, port,
                {
                    {"index", gid.index()},
                    {"gid", Grouped(absl::BytesToHexString(gid.gid()))},
                    {"address", gid.address()},
                    {"type", EnumWord(v1::GidType_Name(gid.type()), "GID_TYPE_")},
                    {"interface", gid.interface()},
                });
}

Json Record(const v1::Client& client) {
  return {
      {"id", client.id()},
      {"name", client.name()},
      {"pid", client.pid()},
      {"uid", client.uid()},
      {"namespace_id", client.namespace_id()},
      {"context_count", client.contexts()},
      {"listeners", std::vector(client.listeners().begin(), client.listeners().end())},
      {"usage", SortedByName(client.usage())},
  };
}

Json Record(const v1::Qp& qp) {
  return OfOwner(qp.owner(), {
                                 {"number", qp.number()},
                                 {"type", EnumWord(v1::QpType_Name(qp.type()), "QP_TYPE_")},
                                 {"state", EnumWord(v1::QpState_Name(qp.state()), "QP_STATE_")},
                                 {"peer_address", qp.peer_address()},
                                 {"peer_qp", qp.peer_qp()},
                                 {"send_cq", qp.send_cq()},
                                 {"receive_cq", qp.receive_cq()},
                                 {"capacity", NumberFields(qp.capacity())},
                                 {"last_error", qp.last_error()},
                                 {"paused", qp.paused()},
                                 {"iwarp", qp.has_iwarp() ? IwarpFields(qp.iwarp()) : Json()},
                                 {"xrc_domain", qp.xrc_domain()},
                                 {"dc_connections", qp.dc_connections()},
                             });
}

Json Record(const v1::Cq& cq) {
  return OfOwner(cq.owner(), {
                                 {"number", cq.number()},
                                 {"capacity", cq.capacity()},
                                 {"occupancy", cq.occupancy()},
                                 {"completions", cq.completions()},
                                 {"overrun", cq.overrun()},
                             });
}

Json Record(const v1::Srq& srq) {
  return OfOwner(srq.owner(), {
                                  {"number", srq.number()},
                                  {"capacity", srq.capacity()},
                                  {"occupancy", srq.occupancy()},
                                  {"max_sge", srq.max_sge()},
                                  {"limit", srq.limit()},
                                  {"xrc_domain", srq.xrc_domain()},
                                  {"cq", srq.cq()},
                              });
}

Json Record(const v1::Server& server) {
  return {
      {"version", server.version()},
      {"pid", server.pid()},
      {"models", std::vector(server.models().begin(), server.models().end())},
      {"shards", server.shards()},
      {"wire", server.wire()},
      {"confine_wire", server.confine_wire()},
      {"http_address", server.http_address()},
      {"listen_address", server.listen_address()},
      {"config_file", server.config_file()},
      {"state_dir", server.state_dir()},
      {"reloads", server.reloads()},
      {"reload_error", server.reload_error()},
  };
}

Json Record(const v1::Mr& mr) {
  return OfOwner(mr.owner(), {
                                 {"key", mr.key()},
                                 {"address", mr.address()},
                                 {"length", mr.length()},
                                 {"shared_bytes", mr.shared_bytes()},
                                 {"access", GrantedAccess(mr.access())},
                                 {"valid", mr.valid()},
                                 {"source", EnumWord(v1::Mr::Source_Name(mr.source()), "SOURCE_")},
                                 {"signatures", mr.signatures()},
                             });
}

Json Record(const v1::Flow& flow) {
  return OfOwner(flow.owner(), {
                                   {"number", flow.number()},
                                   {"qp", flow.qp()},
                                   {"port", flow.port()},
                                   {"type", EnumWord(v1::FlowType_Name(flow.type()), "FLOW_TYPE_")},
                                   {"priority", flow.priority()},
                                   {"match", flow.match()},
                                   {"dont_trap", flow.dont_trap()},
                                   {"drop", flow.drop()},
                                   {"tag", flow.has_tag() ? Json(flow.tag()) : Json()},
                                   {"frames", flow.frames()},
                               });
}

Json Record(const v1::Model& model) {
  return {
      {"spec", model.spec()},
      {"card", model.identity().card()},
      {"provider", model.identity().provider()},
      {"protocol", EnumWord(v1::Protocol_Name(model.protocol()), "PROTOCOL_")},
      {"max_ports", model.max_ports()},
      {"max_mtu", model.max_mtu()},
      {"rate_gbps", model.rate_gbps()},
      {"features", FeatureWords(model.features())},
      {"native_only_features", FeatureWords(model.native_only_features())},
      {"limits", NumberFields(model.limits())},
  };
}

std::vector<std::string> AllFeatureWords() {
  std::vector<int> features;
  for (int feature = v1::FEATURE_UNSPECIFIED + 1; feature <= v1::Feature_MAX; ++feature) {
    if (v1::Feature_IsValid(feature)) features.push_back(feature);
  }
  return FeatureWords(features);
}

}  // namespace vrnic::cli
