#include "clients/cli/models.h"

#include <algorithm>
#include <list>

#include "clients/cli/connection.h"
#include "clients/cli/daemon_lease.h"
#include "clients/cli/inspect.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

absl::StatusOr<Json> ModelRecords(const std::string& spec) {
  std::unique_ptr<DaemonLease> lease;
  absl::StatusOr<Admin> admin = ConnectAdmin();
  if (RemoteServer().empty() && (!admin.ok() || !admin->GetServer().ok())) {
    VRNIC_ASSIGN_OR_RETURN(lease, DaemonLease::Private({}));
    VRNIC_ASSIGN_OR_RETURN(admin, Admin::Connect(lease->runtime_dir()));
  }
  VRNIC_RETURN_IF_ERROR(admin.status());
  VRNIC_ASSIGN_OR_RETURN(const std::vector<v1::Model> models, admin->ListModels(spec));
  Json records = Json::array();
  for (const v1::Model& model : models) records.push_back(Record(model));
  return records;
}

bool Mentions(const Json& words, const std::string& word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The record with no array or object in it: each feature and each limit is a field.
Json Flattened(const Json& record) {
  Json flat;
  for (const auto& field : record.items()) {
    if (field.value().is_primitive()) flat[field.key()] = field.value();
  }
  for (const std::string& feature : AllFeatureWords()) {
    flat[feature] = Mentions(record["native_only_features"], feature) ? "libvrnic"
                    : Mentions(record["features"], feature)           ? "yes"
                                                                      : "no";
  }
  flat.update(record["limits"]);
  return flat;
}

// A line for each field, and a column for each model.
std::string SideBySide(const Json& records) {
  std::list<std::string> texts;  // What the columns point to.
  std::vector<Column> columns = {{"MODEL", "/0"}};
  Json lines = Json::object();
  for (const Json& record : records) {
    Json flat = Flattened(record);
    columns.push_back({texts.emplace_back(flat["spec"]).c_str(),
                       texts.emplace_back("/" + std::to_string(columns.size())).c_str()});
    flat.erase("spec");
    for (const auto& field : flat.items()) {
      Json& line = lines[field.key()];
      if (line.is_null()) line.push_back(field.key());
      line.push_back(field.value());
    }
  }
  return FormatTable(columns, lines);
}

}  // namespace

absl::StatusOr<std::string> ListModels(bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Json records, ModelRecords(""));
  return json ? FormatJson(records) : SideBySide(records);
}

absl::StatusOr<std::string> ShowModel(const std::string& spec, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Json records, ModelRecords(spec));
  if (records.size() != 1) return Error(EINVAL, "give a SPEC, such as mlx5");
  return json ? FormatJson(records[0]) : FormatFields(Flattened(records[0]));
}

}  // namespace vrnic::cli
