#include "clients/cpp/scenario.h"

#include "absl/strings/strip.h"
#include "proto/ipc/status.h"
#include "proto/yaml/reader.h"

namespace vrnic {

absl::StatusOr<std::vector<v1::NewFault>> ReadScenario(const std::string& path) {
  v1::Scenario scenario;
  VRNIC_ASSIGN_OR_RETURN(const yaml::Places places, yaml::ReadFile(path, scenario));
  if (scenario.version() != 1) {
    return places.ErrorAt("version", "a scenario needs `version: 1`, the only one there is");
  }
  if (scenario.steps().empty()) return places.ErrorAt("steps", "a scenario needs `steps`");

  std::vector<v1::NewFault> faults;
  for (const v1::Scenario::Step& step : scenario.steps()) {
    const std::string place = absl::StrFormat("steps[%d].fault", faults.size());
    if (step.fault().empty()) return places.ErrorAt(place, "a step needs a `fault`");
    v1::NewFault& fault = faults.emplace_back();
    fault.set_spec(step.fault());
    *fault.mutable_at() = step.at();
    if (step.has_until()) *fault.mutable_until() = step.until();
    fault.set_origin(std::string(absl::StripSuffix(places.ErrorAt(place, "").message(), ": ")));
  }
  return faults;
}

}  // namespace vrnic
