// What the daemon reports, as the JSON objects that docs/cli.md promises. Fields may be added, but
// none may be renamed, retyped or removed.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::cli {

using Json = nlohmann::ordered_json;

Json Record(const v1::DeviceStatus& status);
Json Record(const v1::Device& device, const v1::Port& port);
Json Record(const v1::Device& device, const v1::Port& port, const v1::Gid& gid);
Json Record(const v1::Client& client);
Json Record(const v1::Qp& qp);
Json Record(const v1::Cq& cq);
Json Record(const v1::Srq& srq);
Json Record(const v1::Mr& mr);
Json Record(const v1::Flow& flow);
Json Record(const v1::Server& server);
Json Record(const v1::Model& model);

// "QP_STATE_SQ_ERROR" is "sq_error".
std::string EnumWord(const std::string& name, absl::string_view prefix);

// Each word that `features` may have.
std::vector<std::string> AllFeatureWords();

}  // namespace vrnic::cli
