#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "daemon/verbs/account.h"
#include "proto/abi/attach.h"

namespace vrnic::daemon {

// Who an attached process is.
struct ClientIdentity {
  // Whether it descends from the command of that `vrnic run`, whose number is not 0.
  bool Within(uint64_t run) const { return std::ranges::count(runs, run) != 0; }

  uint32_t id = 0;
  std::string name;
  uint32_t pid = 0;
  uint32_t uid = 0;
  uint64_t namespace_id = 0;
  abi::Runs runs{};
  std::shared_ptr<Account> account = std::make_shared<Account>();
};

}  // namespace vrnic::daemon
