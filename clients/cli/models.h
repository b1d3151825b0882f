// `vrnic model`: what each card can do, as a daemon reports it.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace vrnic::cli {

// These start a daemon for the moment if none is running.
absl::StatusOr<std::string> ListModels(bool json);
absl::StatusOr<std::string> ShowModel(const std::string& spec, bool json);

}  // namespace vrnic::cli
