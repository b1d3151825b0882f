// What a client holds, against its quotas.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "proto/ipc/status.h"

namespace vrnic::daemon {

enum class Quota : uint8_t {
  kAhs,
  kMws,
  kQps,
  kSrqs,
  kMrs,
  kCqs,
  kChannels,
  kPds,
  kXrcDomains,
  kFlows,
  kIndirectionTables,
  kContexts,
  kRegisteredBytes,
};

// As the configuration and the API name them.
inline constexpr const char* kQuotaNames[] = {"ahs",
                                              "mws",
                                              "qps",
                                              "srqs",
                                              "mrs",
                                              "cqs",
                                              "completion_channels",
                                              "pds",
                                              "xrc_domains",
                                              "flows",
                                              "indirection_tables",
                                              "contexts",
                                              "registered_bytes"};

using Quotas = std::array<std::optional<uint64_t>, std::size(kQuotaNames)>;

// It is for its client's own calls, which run one at a time. Any thread may read it and set quotas.
class Account {
 public:
  absl::Status CheckRoom(Quota quota, uint64_t amount = 1) {
    const auto index = static_cast<size_t>(quota);
    const uint64_t limit = lines_[index].limit;
    const uint64_t used = lines_[index].used;
    if (limit == UINT64_MAX || (used <= limit && amount <= limit - used)) return absl::OkStatus();
    refused_ = true;
    return Error(ENOMEM,
                 "vrnicd's quota of %s is %d for each client; this one has %d and wants %d more",
                 kQuotaNames[index], limit, used, amount);
  }
  void Add(Quota quota, uint64_t amount = 1) { lines_[static_cast<size_t>(quota)].used += amount; }
  void Subtract(Quota quota, uint64_t amount = 1) { Add(quota, -amount); }
  uint64_t used(Quota quota) const { return lines_[static_cast<size_t>(quota)].used; }

  // True once, after the first refusal.
  bool NewlyRefused() { return refused_ && !std::exchange(reported_, true); }

  // What it has beyond a new quota stays.
  void SetQuotas(const Quotas& quotas) {
    for (size_t i = 0; i < quotas.size(); ++i) lines_[i].limit = quotas[i].value_or(UINT64_MAX);
  }

 private:
  struct Line {
    std::atomic<uint64_t> used = 0;
    std::atomic<uint64_t> limit = UINT64_MAX;
  };

  Line lines_[std::size(kQuotaNames)];
  bool refused_ = false;
  bool reported_ = false;
};

}  // namespace vrnic::daemon
