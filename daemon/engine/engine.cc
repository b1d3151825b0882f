#include "daemon/engine/engine.h"

#include <algorithm>

namespace vrnic::daemon {

uint32_t Engine::DefaultShards() {
  return static_cast<uint32_t>(std::clamp<size_t>(AllowedCpus().size() / 4, 1, 8));
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(uint32_t shards) {
  auto engine = std::make_unique<Engine>(shards);
  const std::vector<uint32_t> cpus = AllowedCpus();
  std::vector<Switchboard*> switchboards;
  for (uint32_t index = 0; index < shards; ++index) {
    VRNIC_ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard,
                           Shard::Create(index, cpus, engine->observatory_));
    switchboards.push_back(&shard->switchboard());
    engine->shards_.push_back(std::move(shard));
  }
  Switchboard::Connect(switchboards);
  for (const auto& shard : engine->shards_) VRNIC_RETURN_IF_ERROR(shard->Start());
  return engine;
}

Engine::~Engine() {
  bool stopped = true;
  for (const auto& shard : shards_) stopped = shard->Stop() && stopped;
  if (stopped) return;
  // A thread that is stuck in a client's memory would come back to a shard that had been freed.
  for (auto& shard : shards_) std::ignore = shard.release();
}

}  // namespace vrnic::daemon
