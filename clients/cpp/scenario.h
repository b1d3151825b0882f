#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vrnic/v1/faults.pb.h"

namespace vrnic {

// The timed steps of a YAML scenario, for Admin::AddFaults. An error names the file and the line.
absl::StatusOr<std::vector<v1::NewFault>> ReadScenario(const std::string& path);

}  // namespace vrnic
