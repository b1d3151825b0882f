// What a client has mapped right now. Its /proc/self/mem would read and write pages whatever their
// protection, and nothing has checked those of an on-demand region before they are used.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Safe to use from any thread.
class ClientMappings {
 public:
  struct Area {
    uint64_t begin = 0;
    uint64_t end = 0;
    bool readable = false;
    bool writable = false;
  };

  // `maps` is the client's /proc/self/maps, or invalid.
  explicit ClientMappings(ipc::UniqueFd maps) : maps_(std::move(maps)) {}

  bool known() const { return maps_.valid(); }

  // It can block as a copy can. `last` spares the pieces of one copy a look each.
  bool Allow(uint64_t address, uint64_t length, bool writing, Area& last) const;

  // The mapping that has `address`, found as on a kernel before 6.11.
  std::optional<Area> FindInText(uint64_t address) const;

 private:
  std::optional<Area> Find(uint64_t address) const;

  ipc::UniqueFd maps_;
  mutable std::mutex text_mutex_;  // The file keeps its place in the list of mappings.
};

}  // namespace vrnic::daemon
