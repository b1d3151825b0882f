// A device and its ports in Linux's terms, which uverbs, sysfs and netlink all use.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <string>

#include "vrnic/v1/types.pb.h"

namespace vrnic::agent {

struct NodeKind {
  uint8_t type;
  const char* name;      // In sysfs.
  const char* protocol;  // In netlink.
};

NodeKind NodeKindOf(const v1::Device& device);

// Such as "uverbs0".
std::string VerbsFileName(const v1::Device& device);
uint32_t VerbsDeviceNumber(const v1::Device& device);

// Such as "16.35.2000".
std::string FirmwareVersion(const v1::Device& device);

bool HasFeature(const v1::Device& device, v1::Feature feature);

ib_uverbs_query_device_resp DeviceAttributes(const v1::Device& device);
ib_uverbs_query_port_resp PortAttributes(const v1::Device& device, const v1::Port& port);
// As in sysfs: "100 Gb/sec (4X EDR)".
std::string RateOf(const v1::Port& port);

// Between bytes and an ibv_mtu. An unknown code gives 0 bytes.
uint8_t MtuCode(uint32_t bytes);
uint32_t MtuBytes(uint8_t code);

// What on-demand paging serves: ibv_odp_general_caps, then ibv_odp_transport_cap_bits.
struct Paging {
  uint32_t general;
  uint32_t rc;
  uint32_t uc;
  uint32_t ud;
  uint32_t xrc;
  uint32_t dc;
};
Paging PagingOf(const v1::Device& device);

}  // namespace vrnic::agent
