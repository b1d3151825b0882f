// A device's link to the other devices of its fabric, inside the daemon.
#pragma once

#include <vector>

#include "daemon/fabric/directory.h"
#include "daemon/fabric/switchboard.h"
#include "daemon/transport/link.h"

namespace vrnic::daemon {

class LocalLink final : public Link {
 public:
  LocalLink(Device& device, const Directory& directory, Switchboard& switchboard)
      : device_(device), directory_(directory), switchboard_(switchboard) {}

  bool Send(const Path& path, const Burst& burst) override;

 private:
  const Location* Route(const Path& path);
  template <typename Name>
  const Location* LookUp(absl::flat_hash_map<Name, Location>& known, const Name& name);
  void Flood(const Path& path, const Burst& burst);
  bool Reaches(const Path& path, const Location& to) const;

  Device& device_;
  const Directory& directory_;
  Switchboard& switchboard_;

  // What the directory has said since it last changed, so that a message takes no lock.
  uint64_t version_ = 0;
  absl::flat_hash_map<Gid, Location> routes_;
  absl::flat_hash_map<uint16_t, Location> lid_routes_;
  std::vector<Location> all_ports_;
};

}  // namespace vrnic::daemon
