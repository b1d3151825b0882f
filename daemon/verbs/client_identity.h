#pragma once

#include <cstdint>
#include <string>

namespace vrnic::daemon {

// Who an attached process is.
struct ClientIdentity {
  uint32_t id = 0;
  std::string name;
  uint32_t pid = 0;
  uint32_t uid = 0;
  uint64_t namespace_id = 0;
  uint64_t run = 0;  // Shared by the processes of one `vrnic run`; 0 for any other.
};

}  // namespace vrnic::daemon
