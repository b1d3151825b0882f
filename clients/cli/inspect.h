// The commands that ask a running daemon. Each returns what is to be printed.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/table.h"
#include "clients/cpp/admin.h"

namespace vrnic::cli {

// Something that `vrnic NAME list` lists.
struct Resource {
  const char* name;
  const char* description;
  bool per_device;
  absl::StatusOr<Json> (*list)(const Admin& admin, const std::string& device);
  std::span<const Column> columns;
};

std::span<const Resource> Resources();

std::string FormatJson(const Json& value);

// An error unless the name or id fits exactly one.
absl::StatusOr<v1::DeviceStatus> OneDevice(const Admin& admin, const std::string& device);

absl::StatusOr<std::string> List(const Resource& resource, const std::string& device, bool json);
absl::StatusOr<std::string> ShowDevice(const std::string& device, bool json);

}  // namespace vrnic::cli
