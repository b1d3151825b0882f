#include "clients/cli/inspect.h"

#include <cstdio>
#include <optional>

#include "absl/strings/ascii.h"
#include "clients/cli/connection.h"
#include "clients/cli/observations.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

// What the command line asks for.
struct Selection {
  std::string device;
  std::optional<uint32_t> port;
  std::optional<uint32_t> number;  // Or key, index or id.
  std::optional<uint32_t> client;
  std::optional<uint32_t> uid;
  std::string name;
  std::string type;
  std::string state;
  uint32_t limit = 0;
  std::string after;
};

struct Listing {
  Json records = Json::array();
  std::string next;  // For --after, if there are more.
};

absl::StatusOr<Listing> DeviceRecords(const Admin& admin, const Selection& wanted) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(wanted.device));
  Listing listing;
  for (const v1::DeviceStatus& status : statuses) listing.records.push_back(Record(status));
  return listing;
}

template <bool kGids>
absl::StatusOr<Listing> PortRecords(const Admin& admin, const Selection& wanted) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(wanted.device));
  Listing listing;
  for (const v1::DeviceStatus& status : statuses) {
    for (const v1::Port& port : status.device().ports()) {
      if (wanted.port && wanted.port != port.number()) continue;
      if (!kGids) listing.records.push_back(Record(status.device(), port));
      for (const v1::Gid& gid : port.gids()) {
        if (kGids && (!wanted.number || wanted.number == gid.index())) {
          listing.records.push_back(Record(status.device(), port, gid));
        }
      }
    }
  }
  return listing;
}

template <typename Request, typename Response, typename Row>
absl::StatusOr<Listing> PagedRecords(
    const Admin& admin, const Selection& wanted, Request request,
    absl::StatusOr<Response> (Admin::*page)(const Request&) const,
    const google::protobuf::RepeatedPtrField<Row>& (Response::*rows)() const) {
  Listing listing{.next = wanted.after};
  do {
    request.set_page_token(listing.next);
    if (wanted.limit != 0) request.set_page_size(wanted.limit - listing.records.size());
    VRNIC_ASSIGN_OR_RETURN(const Response response, (admin.*page)(request));
    for (const Row& row : (response.*rows)()) listing.records.push_back(Record(row));
    listing.next = response.next_page_token();
  } while (!listing.next.empty() && (wanted.limit == 0 || listing.records.size() < wanted.limit));
  return listing;
}

absl::StatusOr<Listing> ClientRecords(const Admin& admin, const Selection& wanted) {
  v1::ListClientsRequest request;
  if (wanted.number) request.set_id(*wanted.number);
  if (wanted.uid) request.set_uid(*wanted.uid);
  request.set_name(wanted.name);
  return PagedRecords(admin, wanted, request, &Admin::ClientPage,
                      &v1::ListClientsResponse::clients);
}

v1::ListRequest ObjectRequest(const Selection& wanted) {
  v1::ListRequest request;
  request.set_device(wanted.device);
  if (wanted.number) request.set_number(*wanted.number);
  if (wanted.client) request.set_client(*wanted.client);
  if (v1::QpType type{}; v1::QpType_Parse("QP_TYPE_" + absl::AsciiStrToUpper(wanted.type), &type)) {
    request.set_qp_type(type);
  }
  if (v1::QpState state{};
      v1::QpState_Parse("QP_STATE_" + absl::AsciiStrToUpper(wanted.state), &state)) {
    request.set_qp_state(state);
  }
  return request;
}

absl::StatusOr<Listing> QpRecords(const Admin& admin, const Selection& wanted) {
  return PagedRecords(admin, wanted, ObjectRequest(wanted), &Admin::QpPage,
                      &v1::ListQpsResponse::qps);
}

absl::StatusOr<Listing> CqRecords(const Admin& admin, const Selection& wanted) {
  return PagedRecords(admin, wanted, ObjectRequest(wanted), &Admin::CqPage,
                      &v1::ListCqsResponse::cqs);
}

absl::StatusOr<Listing> SrqRecords(const Admin& admin, const Selection& wanted) {
  return PagedRecords(admin, wanted, ObjectRequest(wanted), &Admin::SrqPage,
                      &v1::ListSrqsResponse::srqs);
}

absl::StatusOr<Listing> MrRecords(const Admin& admin, const Selection& wanted) {
  return PagedRecords(admin, wanted, ObjectRequest(wanted), &Admin::MrPage,
                      &v1::ListMrsResponse::mrs);
}

absl::StatusOr<Listing> FlowRecords(const Admin& admin, const Selection& wanted) {
  return PagedRecords(admin, wanted, ObjectRequest(wanted), &Admin::FlowPage,
                      &v1::ListFlowsResponse::flows);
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
    {"NAMESPACE", "/namespace_id"}, {"CONTEXTS", "/context_count"}, {"QPS", "/usage/qps"},
    {"REGISTERED_BYTES", "/usage/registered_bytes"}};
constexpr Column kQpColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"QPN", "/number", true}, {"TYPE", "/type"},
    {"STATE", "/state"}, {"PAUSED", "/paused"}, {"PEER", "/peer_address"},
    {"PEER_QPN", "/peer_qp", true}, {"SEND_CQ", "/send_cq"}, {"RECEIVE_CQ", "/receive_cq"},
    {"LAST_ERROR", "/last_error"}};
constexpr Column kCqColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"CQN", "/number"}, {"CAPACITY", "/capacity"},
    {"OCCUPANCY", "/occupancy"}, {"COMPLETIONS", "/completions"}, {"OVERRUN", "/overrun"}};
constexpr Column kSrqColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"SRQN", "/number"}, {"CAPACITY", "/capacity"},
    {"OCCUPANCY", "/occupancy"}, {"LIMIT", "/limit"}};
constexpr Column kMrColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"KEY", "/key", true},
    {"ADDRESS", "/address", true}, {"LENGTH", "/length"}, {"SHARED", "/shared_bytes"},
    {"SOURCE", "/source"}, {"ACCESS", "/access"}};
constexpr Column kFlowColumns[] = {
    {"DEVICE", "/device"}, {"CLIENT", "/client_id"}, {"NUMBER", "/number"}, {"QPN", "/qp", true},
    {"PORT", "/port"}, {"TYPE", "/type"}, {"PRIORITY", "/priority"}, {"FRAMES", "/frames"},
    {"MATCH", "/match"}};
// clang-format on

// What a kind of thing belongs to, which decides its commands' operands and filters.
enum class Scope : uint8_t { kDaemon, kDevice, kPort, kClient };

struct Resource {
  const char* name;
  const char* description;
  Scope scope;
  const char* number;  // The last operand of `show`, if the scope's do not name one alone.
  absl::StatusOr<Listing> (*list)(const Admin& admin, const Selection& wanted);
  std::span<const Column> columns;
};

constexpr Resource kResources[] = {
    {"device", "Emulated cards", Scope::kDevice, nullptr, DeviceRecords, kDeviceColumns},
    {"port", "The devices' ports", Scope::kPort, nullptr, PortRecords<false>, kPortColumns},
    {"gid", "The ports' addresses", Scope::kPort, "INDEX", PortRecords<true>, kGidColumns},
    {"client", "Attached processes", Scope::kDaemon, "ID", ClientRecords, kClientColumns},
    {"qp", "Queue pairs", Scope::kClient, "QPN", QpRecords, kQpColumns},
    {"cq", "Completion queues", Scope::kClient, "CQN", CqRecords, kCqColumns},
    {"srq", "Shared receive queues", Scope::kClient, "SRQN", SrqRecords, kSrqColumns},
    {"mr", "Memory regions", Scope::kClient, "KEY", MrRecords, kMrColumns},
    {"flow", "Flow rules", Scope::kClient, "NUMBER", FlowRecords, kFlowColumns},
};

absl::StatusOr<std::string> List(const Resource& resource, const Selection& wanted, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const Listing listing, resource.list(admin, wanted));
  if (!listing.next.empty())
    absl::FPrintF(stderr, "vrnic: for more, add --after %s\n", listing.next);
  return json ? FormatJson(listing.records) : FormatTable(resource.columns, listing.records);
}

// They have keys and addresses, so a caller who is not an admin gets none.
absl::StatusOr<std::vector<v1::Explanation>> LatestExplanations(const Admin& admin,
                                                                const Selection& qp) {
  v1::Scope scope;
  scope.set_device(qp.device);
  scope.set_qp(qp.number.value_or(0));
  auto found = Observe(admin).Explanations(scope, /*limit=*/8);
  if (ErrnoOf(found.status()) == EACCES) found.emplace();
  return found;
}

absl::StatusOr<std::string> Show(const Resource& resource, const Selection& wanted, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  if (resource.scope != Scope::kDaemon)
    VRNIC_RETURN_IF_ERROR(OneDevice(admin, wanted.device).status());
  VRNIC_ASSIGN_OR_RETURN(const Listing listing, resource.list(admin, wanted));
  if (listing.records.empty()) {
    return Error(ENOENT, "there is no such %1$s; see `vrnic %1$s list`", resource.name);
  }
  Json record = listing.records[0];
  std::string explained;
  if (resource.list == QpRecords) {
    VRNIC_ASSIGN_OR_RETURN(const auto explanations, LatestExplanations(admin, wanted));
    record["explanations"] = Json::array();
    for (const v1::Explanation& explanation : explanations) {
      record["explanations"].push_back(Record(explanation));
      explained += "  " + Line(explanation) + "\n";
    }
  }
  if (json) return FormatJson(record);
  record.erase("explanations");
  record.erase("limits");  // A device's would push its counters off the screen.
  for (const Column& column : resource.columns) {
    if (!column.hex) continue;
    Json& value = record[Json::json_pointer(column.field)];
    value = absl::StrFormat("0x%x", value.get<uint64_t>());
  }
  return FormatFields(record) + (explained.empty() ? "" : "\nexplanations\n" + explained);
}

absl::StatusOr<std::string> ShowServer(bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const v1::Server server, admin.GetServer());
  return json ? FormatJson(Record(server)) : FormatFields(Record(server));
}

// Takes the words of an enum's values, in any letter case.
CLI::Validator IsWordOf(const google::protobuf::EnumDescriptor& type, const char* prefix) {
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i)
    words.push_back(EnumWord(type.value(i)->name(), prefix));
  return CLI::IsMember(words, CLI::ignore_case);
}

void AddFilters(CLI::App& list, const Resource& resource, Selection& wanted) {
  if (resource.scope == Scope::kDaemon) {
    list.add_option("--name", wanted.name, "Only this program's")->type_name("NAME");
    list.add_option("--uid", wanted.uid, "Only this user's")->type_name("UID");
  } else {
    list.add_option("DEVICE", wanted.device, "Only this name or id");
  }
  if (resource.scope == Scope::kPort) list.add_option("PORT", wanted.port, "Only this port");
  if (resource.scope == Scope::kClient) {
    list.add_option("--client", wanted.client, "Only this client's")->type_name("ID");
  }
  if (resource.list == QpRecords) {
    list.add_option("--type", wanted.type, "Only of this type")
        ->check(IsWordOf(*v1::QpType_descriptor(), "QP_TYPE_"));
    list.add_option("--state", wanted.state, "Only in this state")
        ->check(IsWordOf(*v1::QpState_descriptor(), "QP_STATE_"));
  }
  if (resource.scope == Scope::kDaemon || resource.scope == Scope::kClient) {
    list.add_option("--limit", wanted.limit, "List this many at most")
        ->type_name("N")
        ->check(CLI::Range(1U, UINT32_MAX).description(""));
    list.add_option("--after", wanted.after, "Go on where a list with --limit stopped")
        ->type_name("TOKEN");
  }
}

void AddOperands(CLI::App& show, const Resource& resource, Selection& wanted) {
  if (resource.scope != Scope::kDaemon)
    show.add_option("DEVICE", wanted.device, "A name or id")->required();
  if (resource.scope == Scope::kPort) show.add_option("PORT", wanted.port, "From 1")->required();
  if (resource.number != nullptr)
    show.add_option(resource.number, wanted.number, "As its list has it")->required();
}

}  // namespace

void AddInspectCommands(CLI::App& app, const AddAnswer& add) {
  add(*app.add_subcommand("server", "The daemon itself")->require_subcommand(1), "show",
      "Show how it is set up", ShowServer);
  const auto wanted = std::make_shared<Selection>();
  for (const Resource& resource : kResources) {
    CLI::App& noun =
        *app.add_subcommand(resource.name, resource.description)->require_subcommand(1);
    const auto list = [&resource, wanted](bool json) { return List(resource, *wanted, json); };
    const auto show = [&resource, wanted](bool json) { return Show(resource, *wanted, json); };
    AddFilters(*add(noun, "list", "List them", list), resource, *wanted);
    AddOperands(*add(noun, "show", "Show all about one", show), resource, *wanted);
  }
}

std::span<const Column> ColumnsOf(const std::string& noun) {
  return std::ranges::find(kResources, noun, &Resource::name)->columns;
}

std::string FormatJson(const Json& value) {
  return value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<v1::DeviceStatus> OneDevice(const Admin& admin, const std::string& device) {
  VRNIC_ASSIGN_OR_RETURN(const auto statuses, admin.ListDevices(device));
  if (statuses.size() == 1) return statuses[0];
  return Error(EINVAL, "\"%s\" names %d devices; give an id from `vrnic device list`", device,
               statuses.size());
}

}  // namespace vrnic::cli
