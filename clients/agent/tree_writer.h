// Keeps each namespace's tree on disk, under the runtime folder. Safe to use from many threads.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/status.h"
#include "vrnic/v1/verbs.pb.h"

namespace vrnic::agent {

class NamespaceTree {
 public:
  NamespaceTree(const std::filesystem::path& runtime_dir, uint64_t namespace_id);

  // From the runtime folder.
  const std::string& name() const { return name_; }
  const std::filesystem::path& root() const { return root_; }

  // Touches only what has changed: libibverbs knows a device again by its folder's mtime.
  absl::Status Update(const v1::ListVisibleDevicesResponse& listing);

 private:
  std::string name_;
  std::filesystem::path root_;
  std::mutex mutex_;
  std::optional<v1::ListVisibleDevicesResponse> written_;  // The listing that is on disk.
};

class TreeWriter {
 public:
  explicit TreeWriter(std::filesystem::path runtime_dir) : runtime_dir_(std::move(runtime_dir)) {}

  // A tree stays on disk while it is held, and for a while longer.
  std::shared_ptr<NamespaceTree> TreeOf(uint64_t namespace_id);

  void RemoveAll();

 private:
  std::filesystem::path runtime_dir_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<NamespaceTree>> trees_;
};

}  // namespace vrnic::agent
