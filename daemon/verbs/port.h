#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/verbs/address.h"
#include "daemon/verbs/card.h"

namespace vrnic::daemon {

// An address, and the network interface that has it.
struct InterfaceAddress {
  Gid gid;
  std::string interface;
  uint32_t interface_index = 0;

  bool operator==(const InterfaceAddress&) const = default;
};

struct GidEntry {
  InterfaceAddress address;
  GidType type;
};

class Port {
 public:
  Port(uint8_t number, LinkLayer link, const Mac& mac, uint32_t mtu, GidScheme scheme)
      : number_(number), link_(link), scheme_(scheme), mac_(mac), mtu_(mtu) {}

  // Makes these the port's addresses, and gives GIDs to as many as fit in `table_length` entries.
  // Those that stay keep their indices. Says whether the table changed.
  bool SetAddresses(const std::vector<InterfaceAddress>& addresses, size_t table_length);

  // Null for an empty entry.
  const GidEntry* FindGid(size_t index) const {
    return index < gids_.size() && gids_[index] ? &*gids_[index] : nullptr;
  }
  // Whether that is one of its addresses, and on RoCE has a GID.
  bool Has(const Gid& gid) const;
  // All that it was given. On iWARP the GID table has none of them.
  const std::vector<InterfaceAddress>& addresses() const { return addresses_; }
  // Every entry from here on is empty.
  size_t gid_limit() const { return gids_.size(); }

  // Nothing if the address lacks a GID that it needs, or its source GID entry is empty.
  std::optional<Path> PathTo(const AddressVector& address) const;

  uint8_t number() const { return number_; }
  LinkLayer link() const { return link_; }
  uint16_t lid() const { return lid_; }  // 0 on Ethernet.
  void set_lid(uint16_t lid) { lid_ = lid; }
  const Mac& mac() const { return mac_; }
  uint32_t mtu() const { return std::min(mtu_, mtu_ceiling_); }
  // What an administrator allows, whatever the link could carry.
  void set_mtu_ceiling(uint32_t mtu) { mtu_ceiling_ = mtu; }
  // The whole table, with 0 for an empty entry.
  const std::vector<uint16_t>& pkeys() const { return pkeys_; }
  void set_pkeys(std::vector<uint16_t> pkeys) { pkeys_ = std::move(pkeys); }
  uint32_t pkey_violations() const { return pkey_violations_; }
  void CountPkeyViolations(uint32_t packets) { pkey_violations_ += packets; }
  void set_mtu(uint32_t mtu) { mtu_ = mtu; }
  bool active() const { return active_; }
  void set_active(bool active) { active_ = active; }
  uint32_t qkey_violations() const { return qkey_violations_; }
  void CountQkeyViolation() { ++qkey_violations_; }

 private:
  bool SetMacGid();

  uint8_t number_;
  LinkLayer link_;
  GidScheme scheme_;
  uint16_t lid_ = 0;
  Mac mac_;
  uint32_t mtu_;
  bool active_ = true;
  uint32_t mtu_ceiling_ = UINT32_MAX;
  uint32_t qkey_violations_ = 0;
  std::vector<InterfaceAddress> addresses_;
  uint32_t pkey_violations_ = 0;
  std::vector<uint16_t> pkeys_ = {kDefaultPkey};
  std::vector<std::optional<GidEntry>> gids_;
};

}  // namespace vrnic::daemon
