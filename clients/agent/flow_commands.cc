// Commands about flow rules.
#include <infiniband/verbs.h>
#include <netinet/in.h>

#include <algorithm>

#include "clients/agent/commands.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kMostFlowSpecs = 10;

// A field of the filter that a spec has twice: as its value, and as its mask.
struct SpecField {
  uint32_t spec;
  v1::FlowField field;
  const char* name;
  size_t offset;
  size_t bytes;
  bool names_header = false;  // It is passed on even with a mask of zeros.
};

#define VRNIC_SPEC_FIELD(spec, field, Filter, member)                              \
  IBV_FLOW_SPEC_##spec, v1::FLOW_FIELD_##field, #member, offsetof(Filter, member), \
      sizeof(Filter::member)

constexpr SpecField kSpecFields[] = {
    {VRNIC_SPEC_FIELD(ETH, DESTINATION_MAC, ib_uverbs_flow_eth_filter, dst_mac)},
    {VRNIC_SPEC_FIELD(ETH, SOURCE_MAC, ib_uverbs_flow_eth_filter, src_mac)},
    {VRNIC_SPEC_FIELD(ETH, ETHER_TYPE, ib_uverbs_flow_eth_filter, ether_type)},
    {VRNIC_SPEC_FIELD(ETH, VLAN_TAG, ib_uverbs_flow_eth_filter, vlan_tag)},
    {VRNIC_SPEC_FIELD(IPV4, SOURCE_IPV4, ib_uverbs_flow_ipv4_filter, src_ip)},
    {VRNIC_SPEC_FIELD(IPV4, DESTINATION_IPV4, ib_uverbs_flow_ipv4_filter, dst_ip), true},
    {VRNIC_SPEC_FIELD(IPV4, IP_PROTOCOL, ib_uverbs_flow_ipv4_filter, proto)},
    {VRNIC_SPEC_FIELD(IPV4, TRAFFIC_CLASS, ib_uverbs_flow_ipv4_filter, tos)},
    {VRNIC_SPEC_FIELD(IPV4, HOP_LIMIT, ib_uverbs_flow_ipv4_filter, ttl)},
    {VRNIC_SPEC_FIELD(IPV4, IPV4_FLAGS, ib_uverbs_flow_ipv4_filter, flags)},
    {VRNIC_SPEC_FIELD(IPV6, SOURCE_IPV6, ib_uverbs_flow_ipv6_filter, src_ip)},
    {VRNIC_SPEC_FIELD(IPV6, DESTINATION_IPV6, ib_uverbs_flow_ipv6_filter, dst_ip), true},
    {VRNIC_SPEC_FIELD(IPV6, FLOW_LABEL, ib_uverbs_flow_ipv6_filter, flow_label)},
    {VRNIC_SPEC_FIELD(IPV6, IP_PROTOCOL, ib_uverbs_flow_ipv6_filter, next_hdr)},
    {VRNIC_SPEC_FIELD(IPV6, TRAFFIC_CLASS, ib_uverbs_flow_ipv6_filter, traffic_class)},
    {VRNIC_SPEC_FIELD(IPV6, HOP_LIMIT, ib_uverbs_flow_ipv6_filter, hop_limit)},
    {VRNIC_SPEC_FIELD(TCP, SOURCE_PORT, ib_uverbs_flow_tcp_udp_filter, src_port)},
    {VRNIC_SPEC_FIELD(TCP, DESTINATION_PORT, ib_uverbs_flow_tcp_udp_filter, dst_port)},
    {VRNIC_SPEC_FIELD(UDP, SOURCE_PORT, ib_uverbs_flow_tcp_udp_filter, src_port)},
    {VRNIC_SPEC_FIELD(UDP, DESTINATION_PORT, ib_uverbs_flow_tcp_udp_filter, dst_port)},
};

#undef VRNIC_SPEC_FIELD

// A filter has grown over time, and one from an older library lacks the last fields.
absl::Status AddFilter(const Provider& provider, uint32_t spec, Bytes filters, v1::FlowRule& rule) {
  if (std::ranges::count(kSpecFields, spec, &SpecField::spec) == 0) {
    return Error(provider.flow_errno(), "vrnic does not support the flow spec %#x", spec);
  }
  const Bytes values = filters.first(filters.size() / 2);
  const Bytes masks = filters.last(values.size());
  for (const SpecField& known : kSpecFields) {
    if (known.spec != spec || known.offset + known.bytes > values.size()) continue;
    const Bytes mask = masks.subspan(known.offset, known.bytes);
    if (!known.names_header && std::ranges::count(mask, std::byte{0}) == std::ssize(mask)) continue;
    const FlowFieldUse use = provider.UseOf(known.field);
    if (use == FlowFieldUse::kIgnored) continue;
    if (use == FlowFieldUse::kRefused) {
      return Error(provider.flow_errno(), "a flow rule of %s cannot match %s",
                   std::string(provider.name()), known.name);
    }
    v1::FlowMatch& match = *rule.add_matches();
    match.set_field(known.field);
    match.set_value(&values[known.offset], known.bytes);
    match.set_mask(mask.data(), mask.size());
  }
  if (spec == IBV_FLOW_SPEC_TCP || spec == IBV_FLOW_SPEC_UDP) {
    v1::FlowMatch& match = *rule.add_matches();
    match.set_field(v1::FLOW_FIELD_IP_PROTOCOL);
    match.set_value(std::string(1, spec == IBV_FLOW_SPEC_TCP ? IPPROTO_TCP : IPPROTO_UDP));
  }
  return absl::OkStatus();
}

absl::Status AddSpecs(const Provider& provider, Bytes specs, uint32_t count, v1::FlowRule& rule) {
  for (; count != 0; --count) {
    const auto header = Decode<ib_uverbs_flow_spec_hdr>(specs);
    if (header.size < sizeof header || header.size > specs.size() || header.reserved != 0) {
      return Error(EINVAL, "a flow spec is malformed, or longer than its rule");
    }
    const Bytes body = specs.first(header.size).subspan(sizeof header);
    specs = specs.subspan(header.size);
    if (header.type == IBV_FLOW_SPEC_ACTION_TAG) {
      rule.set_tag(Decode<uint32_t>(body));
    } else if (header.type == IBV_FLOW_SPEC_ACTION_DROP) {
      rule.set_drop(true);
    } else {
      VRNIC_RETURN_IF_ERROR(AddFilter(provider, header.type, body, rule));
    }
  }
  return specs.empty() ? absl::OkStatus() : Error(EINVAL, "the rule is longer than its specs");
}

}  // namespace

absl::Status CreateFlow(Command& command) {
  const auto given = command.Request<ib_uverbs_create_flow>();
  const ib_uverbs_flow_attr& attributes = given.flow_attr;
  const Bytes specs = command.RequestAfter<ib_uverbs_create_flow>();
  if (given.comp_mask != 0 || attributes.type > IBV_FLOW_ATTR_SNIFFER ||
      attributes.size > specs.size() || attributes.num_of_specs > kMostFlowSpecs) {
    return Error(EINVAL, "the flow rule is malformed, or has over %u specs", kMostFlowSpecs);
  }
  if ((attributes.flags & ~IBV_FLOW_ATTR_FLAGS_DONT_TRAP) != 0) {
    return Error(attributes.flags == IBV_FLOW_ATTR_FLAGS_EGRESS ? EOPNOTSUPP : EINVAL,
                 "vrnic does not support the flow flags %#x", attributes.flags);
  }
  auto request = command.About<v1::CreateFlowRequest>();
  request.set_qp(given.qp_handle);
  v1::FlowRule& rule = *request.mutable_rule();
  rule.set_type(static_cast<v1::FlowType>(v1::FLOW_TYPE_NORMAL + attributes.type));
  rule.set_port(attributes.port);
  rule.set_priority(attributes.priority);
  rule.set_dont_trap(attributes.flags != 0);
  VRNIC_RETURN_IF_ERROR(
      AddSpecs(command.provider(), specs.first(attributes.size), attributes.num_of_specs, rule));
  // The drivers do not look at the specs of the other types.
  if (rule.type() != v1::FLOW_TYPE_NORMAL) rule.clear_matches();
  VRNIC_ASSIGN_OR_RETURN(const auto flow, command.exchange().Change(Verbs::kCreateFlow, request));
  return command.Respond(ib_uverbs_create_flow_resp{.flow_handle = flow.handle()});
}

absl::Status DestroyFlow(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_destroy_flow>().flow_handle;
  return command.exchange().Change(Verbs::kDestroyFlow, command.About(handle)).status();
}

}  // namespace vrnic::agent
