#pragma once

#include <algorithm>
#include <vector>

#include "daemon/verbs/port.h"

namespace vrnic::daemon {

// The addresses that a port should have: those that its namespace gives it, which are read again
// and again, and an administrator's changes, which last.
class PortAddresses {
 public:
  void set_given(std::vector<InterfaceAddress> addresses) { given_ = std::move(addresses); }

  // The port must have been given an address, whose interface this one shares.
  void Add(const Gid& gid) {
    std::erase(deleted_, gid);
    if (Lists(added_, gid)) return;
    const auto given = std::ranges::find(given_, gid, &InterfaceAddress::gid);
    added_.push_back(given != given_.end() ? *given : given_.front());
    added_.back().gid = gid;
  }

  void Delete(const Gid& gid) {
    std::erase_if(added_, [&](const InterfaceAddress& address) { return address.gid == gid; });
    if (Lists(given_, gid)) deleted_.push_back(gid);
  }

  std::vector<InterfaceAddress> Wanted() const {
    std::vector<InterfaceAddress> wanted = given_;
    std::erase_if(wanted, [this](const InterfaceAddress& address) {
      return std::ranges::count(deleted_, address.gid) != 0;
    });
    for (const InterfaceAddress& address : added_) {
      if (!Lists(wanted, address.gid)) wanted.push_back(address);
    }
    return wanted;
  }

 private:
  static bool Lists(const std::vector<InterfaceAddress>& addresses, const Gid& gid) {
    return std::ranges::find(addresses, gid, &InterfaceAddress::gid) != addresses.end();
  }

  std::vector<InterfaceAddress> given_;
  std::vector<InterfaceAddress> added_;
  std::vector<Gid> deleted_;
};

}  // namespace vrnic::daemon
