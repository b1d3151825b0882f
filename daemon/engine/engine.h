#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/management_inbox.h"
#include "daemon/engine/shard.h"
#include "daemon/fabric/directory.h"
#include "daemon/lab/observatory.h"

namespace vrnic::daemon {

// The shards, running and connected to one another.
class Engine {
 public:
  // One for every four cores, up to eight.
  static uint32_t DefaultShards();

  static absl::StatusOr<std::unique_ptr<Engine>> Start(uint32_t shards);
  explicit Engine(uint32_t shards) : observatory_(shards, directory_) {}
  ~Engine();

  uint32_t shards() const { return static_cast<uint32_t>(shards_.size()); }
  Shard& shard(uint32_t index) { return *shards_[index]; }
  Directory& directory() { return directory_; }
  Observatory& observatory() { return observatory_; }
  ManagementInbox& management() { return management_; }

 private:
  Directory directory_;
  Observatory observatory_;
  ManagementInbox management_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace vrnic::daemon
