#include "daemon/control/dashboard_data.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_cat.h"
#include "daemon/control/statistics.h"

namespace vrnic::daemon {
namespace {

absl::StatusOr<std::string> AsJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string json;
  if (google::protobuf::util::MessageToJsonString(message, &json, options).ok()) return json;
  return Error(EIO, "a %s cannot be written as JSON", message.GetTypeName());
}

}  // namespace

absl::StatusOr<std::string> DashboardData(const Watched& watched, std::optional<uint32_t> device,
                                          std::optional<uint32_t> qp) {
  v1::GetStatisticsRequest request;
  if (device) request.set_device(std::to_string(*device));
  if (qp) request.set_qp(*qp);
  v1::Statistics statistics;
  VRNIC_RETURN_IF_ERROR(GetStatistics(watched.inventory, watched.clients, request, statistics));
  VRNIC_ASSIGN_OR_RETURN(const std::string statistics_json, AsJson(statistics));
  return absl::StrCat(R"({"statistics":)", statistics_json, "}");
}

}  // namespace vrnic::daemon
