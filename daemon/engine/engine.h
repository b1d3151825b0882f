#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/management_inbox.h"
#include "daemon/engine/shard.h"
#include "daemon/fabric/directory.h"

namespace vrnic::daemon {

// The shards, running and connected to one another.
class Engine {
 public:
  // One for every four cores, up to eight.
  static uint32_t DefaultShards();

  static absl::StatusOr<std::unique_ptr<Engine>> Start(uint32_t shards);
  ~Engine();

  uint32_t shards() const { return static_cast<uint32_t>(shards_.size()); }
  Shard& shard(uint32_t index) { return *shards_[index]; }
  Directory& directory() { return directory_; }
  ManagementInbox& management() { return management_; }

 private:
  Directory directory_;
  ManagementInbox management_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace vrnic::daemon
