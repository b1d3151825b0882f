// What Linux would have in /sys and /dev for a namespace's devices.
#pragma once

#include <map>
#include <string>

#include "vrnic/v1/verbs.pb.h"

namespace vrnic::agent {

struct TreeEntry {
  enum Kind { kFolder, kFile, kLink };
  Kind kind = kFolder;
  std::string text;  // A file's contents, or a link's target.

  bool operator==(const TreeEntry&) const = default;
};

// By path from the root, without a leading slash. It has every folder, before what is in it.
using Tree = std::map<std::string, TreeEntry>;

Tree DescribeDevices(const v1::ListVisibleDevicesResponse& listing);
// The part of that which changes with traffic, and the folders that lead to it.
Tree DescribeCounters(const v1::ListVisibleDevicesResponse& listing);

}  // namespace vrnic::agent
