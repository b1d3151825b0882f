#include "daemon/control/dashboard_data.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "daemon/control/fault_service.h"
#include "daemon/control/statistics.h"
#include "vrnic/v1/observe.pb.h"

namespace vrnic::daemon {
namespace {

// So that a flood of drops hides no failure.
constexpr size_t kMostRowsOfOneKind = 30;

// Keys and addresses are written in hexadecimal, and a wr_id that is a pointer has many digits.
std::string WithoutSecrets(const std::string& text) {
  constexpr ptrdiff_t kLongestPlainNumber = 6;
  std::string masked;
  for (auto word = text.begin(); word != text.end();) {
    const auto end = std::max(std::find_if_not(word, text.end(), absl::ascii_isalnum), word + 1);
    const bool secret = absl::ascii_isdigit(*word) &&
                        (end - word > kLongestPlainNumber || std::count(word, end, 'x') != 0);
    masked += secret ? "…" : std::string(word, end);
    word = end;
  }
  return masked;
}

// The latest first, with repeats folded. Only the fields that are named here get through.
v1::ListExplanationsResponse RecentErrors(const Journal& journal, const Scope& scope) {
  std::vector<Explanation> all = journal.Recent(scope, SIZE_MAX);
  std::ranges::reverse(all);
  v1::ListExplanationsResponse shown;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, std::string>, v1::Explanation*> rows;
  std::map<Explanation::Kind, size_t> rows_of_kind;
  for (const Explanation& error : all) {
    if (error.kind == Explanation::Kind::kFlush) continue;
    // The summary of a refusal gives no cause.
    const std::string words = error.kind == Explanation::Kind::kRefusal
                                  ? error.cause + ": " + WithoutSecrets(error.text)
                                  : error.summary;
    const Subject& subject = error.subject;
    v1::Explanation*& row = rows[{subject.device_id, subject.client.id, subject.qp, words}];
    if (row == nullptr) {
      if (++rows_of_kind[error.kind] > kMostRowsOfOneKind) continue;
      row = shown.add_explanations();
      if (error.kind == Explanation::Kind::kDrop) row->set_kind(v1::Explanation::KIND_DROP);
      row->set_time_ns(error.time);
      row->mutable_subject()->set_device_id(subject.device_id);
      row->mutable_subject()->set_device(subject.device);
      row->mutable_subject()->set_program(subject.client.name);
      row->mutable_subject()->set_qp(subject.qp);
      row->set_status(error.status);
      row->set_summary(words);
    }
    row->set_count(row->count() + error.count);
  }
  return shown;
}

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
  Scope scope{.qp = qp.value_or(0)};
  if (device) {
    request.set_device(std::to_string(*device));
    scope.devices = {*device};
  }
  if (qp) request.set_qp(*qp);
  v1::Statistics statistics;
  VRNIC_RETURN_IF_ERROR(GetStatistics(watched.inventory, watched.clients, request, statistics));
  VRNIC_ASSIGN_OR_RETURN(const std::string statistics_json, AsJson(statistics));
  VRNIC_ASSIGN_OR_RETURN(const std::string errors_json,
                         AsJson(RecentErrors(watched.engine.observatory().journal(), scope)));
  v1::ListFaultsResponse faults;
  DescribeFaults(watched.faults.All(), faults);
  VRNIC_ASSIGN_OR_RETURN(const std::string faults_json, AsJson(faults));
  return absl::StrCat(R"({"statistics":)", statistics_json, R"(,"errors":)", errors_json,
                      R"(,"faults":)", faults_json, "}");
}

}  // namespace vrnic::daemon
