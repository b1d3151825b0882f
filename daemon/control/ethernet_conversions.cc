#include "daemon/control/ethernet_conversions.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/indirection_table.h"

namespace vrnic::daemon {
namespace {

static_assert(v1::FlowField_MAX == static_cast<int>(FlowField::kCount));

// By v1::FlowType.
constexpr FlowRule::Type kFlowTypes[] = {
    FlowRule::Type::kNormal, FlowRule::Type::kNormal, FlowRule::Type::kDefault,
    FlowRule::Type::kMulticastDefault, FlowRule::Type::kSniffer};
static_assert(std::size(kFlowTypes) == v1::FlowType_ARRAYSIZE);

absl::StatusOr<std::shared_ptr<const Rss>> RssFromMessage(const v1::Rss& given,
                                                          const Context& context) {
  VRNIC_ASSIGN_OR_RETURN(const auto* table, context.Find<IndirectionTable>(given.table()));
  Rss rss{.fields = given.fields(), .queues = table->queues()};
  if (given.function() == v1::Rss::FUNCTION_XOR) {
    rss.function = Rss::Function::kXor;
  } else if (given.function() != v1::Rss::FUNCTION_TOEPLITZ) {
    return Error(EOPNOTSUPP, "the hash function is neither Toeplitz nor XOR");
  } else if (given.key().size() != rss.key.size()) {
    return Error(EINVAL, "a Toeplitz key has %d bytes, not %d", rss.key.size(), given.key().size());
  } else {
    std::ranges::copy(given.key(), rss.key.begin());
  }
  return std::make_shared<const Rss>(std::move(rss));
}

}  // namespace

absl::StatusOr<EthernetOptions> FromMessage(const v1::EthernetOptions& options,
                                            const Context& context) {
  EthernetOptions out{.strip_vlan = options.strip_vlan(),
                      .loopback_unicast = options.loopback_unicast(),
                      .loopback_multicast = options.loopback_multicast()};
  if (const v1::Striding& striding = options.striding(); options.has_striding()) {
    out.striding = {striding.log_strides(), striding.log_stride_bytes(), striding.two_byte_shift()};
  }
  if (options.has_rss()) {
    VRNIC_ASSIGN_OR_RETURN(out.rss, RssFromMessage(options.rss(), context));
  }
  return out;
}

absl::StatusOr<FlowRule> FromMessage(const v1::FlowRule& rule) {
  if (!v1::FlowType_IsValid(rule.type())) return Error(EINVAL, "that is no type of flow rule");
  FlowRule out{.type = kFlowTypes[rule.type()],
               .port = rule.port(),
               .priority = rule.priority(),
               .dont_trap = rule.dont_trap(),
               .drop = rule.drop()};
  if (rule.has_tag()) out.tag = rule.tag();
  for (const v1::FlowMatch& match : rule.matches()) {
    if (match.field() == v1::FLOW_FIELD_UNSPECIFIED || !v1::FlowField_IsValid(match.field())) {
      return Error(EINVAL, "%d is no field that a flow rule can match", match.field());
    }
    VRNIC_RETURN_IF_ERROR(
        out.match.Add(static_cast<FlowField>(match.field() - 1), match.value(), match.mask()));
  }
  return out;
}

v1::Flow ToMessage(const Flow& flow) {
  const FlowRule& rule = flow.rule();
  v1::Flow out;
  out.set_number(flow.number());
  out.set_qp(static_cast<uint32_t>(flow.qp().number()));
  out.set_port(rule.port);
  out.set_type(static_cast<v1::FlowType>(
      std::find(kFlowTypes + v1::FLOW_TYPE_NORMAL, std::end(kFlowTypes), rule.type) - kFlowTypes));
  out.set_priority(rule.priority);
  out.set_match(rule.match.ToString());
  out.set_dont_trap(rule.dont_trap);
  out.set_drop(rule.drop);
  if (rule.tag) out.set_tag(*rule.tag);
  out.set_frames(flow.frames());
  return out;
}

}  // namespace vrnic::daemon
