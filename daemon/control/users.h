// Users and groups, by name or by number.
#pragma once

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"

namespace vrnic::daemon {

// A number need have no entry: a container's users often have none here.
absl::StatusOr<uid_t> FindUser(const std::string& name);
absl::StatusOr<gid_t> FindGroup(const std::string& name);

}  // namespace vrnic::daemon
