#include "daemon/verbs/ethernet_options.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {
namespace {

absl::Status CheckRss(const Context& context, const Rss& rss) {
  const Device& device = context.device();
  if (rss.function == Rss::Function::kXor && !context.format().is_native()) {
    return Error(EOPNOTSUPP, "%s offers the XOR hash only through libvrnic", device.name());
  }
  if ((rss.fields & ~kAllHashFields) != 0) {
    return Error(EOPNOTSUPP,
                 "%s hashes only IP addresses and TCP and UDP ports, not the fields %#x",
                 device.name(), rss.fields & ~kAllHashFields);
  }
  if (rss.fields == 0 && rss.queues->size() != 1) {
    return Error(EINVAL, "a hash of no fields cannot choose among %d work queues",
                 rss.queues->size());
  }
  const auto has = [&](uint32_t fields) { return (rss.fields & fields) != 0; };
  if (device.description().card.ethernet.hashes_one_protocol &&
      ((has(kHashIpv4) && has(kHashIpv6)) || (has(kHashTcpPorts) && has(kHashUdpPorts)))) {
    return Error(EINVAL, "a QP of %s hashes IPv4 or IPv6, and TCP or UDP, but not both",
                 device.name());
  }
  return absl::OkStatus();
}

absl::Status CheckStriding(const Context& context, const Striding& striding) {
  VRNIC_RETURN_IF_ERROR(context.Require(&Features::striding_receives, "striding receive queues"));
  if (striding.log_strides >= kLeastLogStrides && striding.log_strides <= kMostLogStrides &&
      striding.log_stride_bytes >= kLeastLogStrideBytes &&
      striding.log_stride_bytes <= kMostLogStrideBytes) {
    return absl::OkStatus();
  }
  return Error(EINVAL, "a receive has 2^%d to 2^%d strides of 2^%d to 2^%d bytes, not 2^%d of 2^%d",
               kLeastLogStrides, kMostLogStrides, kLeastLogStrideBytes, kMostLogStrideBytes,
               striding.log_strides, striding.log_stride_bytes);
}

}  // namespace

absl::Status CheckVlanStripping(const Context& context) {
  const Device& device = context.device();
  if (device.description().card.ethernet.programs_strip_vlans || context.format().is_native()) {
    return absl::OkStatus();
  }
  return Error(EOPNOTSUPP, "%s offers VLAN stripping only through libvrnic", device.name());
}

absl::Status EthernetOptions::Check(const Context& context, QpType type) const {
  if (!CarriesFrames(type)) {
    if (!strip_vlan && !loopback_unicast && !loopback_multicast && !striding && rss == nullptr) {
      return absl::OkStatus();
    }
    return Error(EOPNOTSUPP, "only a raw packet QP or a work queue has Ethernet options");
  }
  VRNIC_RETURN_IF_ERROR(type == QpType::kRawPacket
                            ? context.Require(&Features::raw_packet, "raw packet QPs")
                            : context.Require(&Features::rss, "work queues"));
  if (strip_vlan) VRNIC_RETURN_IF_ERROR(CheckVlanStripping(context));
  if (type == QpType::kWorkQueue) {
    if (rss != nullptr) return Error(EINVAL, "a work queue cannot have an indirection table");
    return striding ? CheckStriding(context, *striding) : absl::OkStatus();
  }
  if (striding) return Error(EINVAL, "only a work queue can have striding receives");
  if (rss == nullptr) return absl::OkStatus();
  if (strip_vlan) return Error(EINVAL, "with RSS it is the work queues that strip VLAN tags");
  return CheckRss(context, *rss);
}

}  // namespace vrnic::daemon
