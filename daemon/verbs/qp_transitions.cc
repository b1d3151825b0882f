#include "daemon/verbs/qp_transitions.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

using Mask = uint32_t;

// One bit for each attribute, in the order of kAttributes.
enum : Mask {
  kCurrentState = 1 << 0,
  kNotify = 1 << 1,
  kAccess = 1 << 2,
  kPkey = 1 << 3,
  kPort = 1 << 4,
  kQkey = 1 << 5,
  kAddress = 1 << 6,
  kMtu = 1 << 7,
  kTimeout = 1 << 8,
  kRetry = 1 << 9,
  kRnrRetry = 1 << 10,
  kReceivePsn = 1 << 11,
  kInitiatorDepth = 1 << 12,
  kAlternate = 1 << 13,
  kRnrTimer = 1 << 14,
  kSendPsn = 1 << 15,
  kResponderResources = 1 << 16,
  kMigration = 1 << 17,
  kCapacity = 1 << 18,
  kDestination = 1 << 19,
  kStripVlan = 1 << 20,
};

struct Attribute {
  std::string_view name;  // As the program knows it.
  bool (*present)(const QpChange&);
};

template <auto kField>
bool Has(const QpChange& change) {
  return (change.*kField).has_value();
}

constexpr Attribute kAttributes[] = {
    {"IBV_QP_CUR_STATE", Has<&QpChange::current_state>},
    {"IBV_QP_EN_SQD_ASYNC_NOTIFY", Has<&QpChange::notify_when_drained>},
    {"IBV_QP_ACCESS_FLAGS", Has<&QpChange::access>},
    {"IBV_QP_PKEY_INDEX", Has<&QpChange::pkey_index>},
    {"IBV_QP_PORT", Has<&QpChange::port>},
    {"IBV_QP_QKEY", Has<&QpChange::qkey>},
    {"IBV_QP_AV", Has<&QpChange::address>},
    {"IBV_QP_PATH_MTU", Has<&QpChange::path_mtu>},
    {"IBV_QP_TIMEOUT", Has<&QpChange::timeout>},
    {"IBV_QP_RETRY_CNT", Has<&QpChange::retry_count>},
    {"IBV_QP_RNR_RETRY", Has<&QpChange::rnr_retry>},
    {"IBV_QP_RQ_PSN", Has<&QpChange::receive_psn>},
    {"IBV_QP_MAX_QP_RD_ATOMIC", Has<&QpChange::initiator_depth>},
    {"IBV_QP_ALT_PATH", Has<&QpChange::alternate_path>},
    {"IBV_QP_MIN_RNR_TIMER", Has<&QpChange::min_rnr_timer>},
    {"IBV_QP_SQ_PSN", Has<&QpChange::send_psn>},
    {"IBV_QP_MAX_DEST_RD_ATOMIC", Has<&QpChange::responder_resources>},
    {"IBV_QP_PATH_MIG_STATE", Has<&QpChange::migration_state>},
    {"IBV_QP_CAP", Has<&QpChange::capacity>},
    {"IBV_QP_DEST_QPN", Has<&QpChange::destination_qp>},
    {"IBV_WQ_ATTR_FLAGS", Has<&QpChange::strip_vlan>},
};

struct Needs {
  Mask required = 0;
  Mask optional = 0;
};

struct Transition {
  QpState from;
  QpState to;
  Needs rc;
  Needs uc;
  Needs ud;
};

constexpr Mask kPeer = kAddress | kMtu | kDestination | kReceivePsn;
constexpr Mask kRetries = kTimeout | kRetry | kRnrRetry | kInitiatorDepth;
constexpr Mask kWhileLive = kCurrentState | kAccess | kAlternate | kMigration;
constexpr Mask kWhileDrained = kAddress | kAlternate | kAccess | kPkey | kMigration;

// Besides these, any state leads to Reset, and any but Reset to Error, with no attributes.
// clang-format off
constexpr Transition kTransitions[] = {
    {QpState::kReset, QpState::kInit,
     {kPkey | kPort | kAccess},
     {kPkey | kPort | kAccess},
     {kPkey | kPort | kQkey}},
    {QpState::kInit, QpState::kInit,
     {0, kPkey | kPort | kAccess},
     {0, kPkey | kPort | kAccess},
     {0, kPkey | kPort | kQkey}},
    {QpState::kInit, QpState::kRtr,
     {kPeer | kResponderResources | kRnrTimer, kAlternate | kAccess | kPkey},
     {kPeer, kAlternate | kAccess | kPkey},
     {0, kPkey | kQkey}},
    {QpState::kRtr, QpState::kRts,
     {kSendPsn | kRetries, kWhileLive | kRnrTimer},
     {kSendPsn, kWhileLive},
     {kSendPsn, kCurrentState | kQkey}},
    {QpState::kRts, QpState::kRts,
     {0, kWhileLive | kRnrTimer},
     {0, kWhileLive},
     {0, kCurrentState | kQkey}},
    {QpState::kRts, QpState::kSqd,
     {0, kNotify},
     {0, kNotify},
     {0, kNotify}},
    {QpState::kSqd, QpState::kRts,
     {0, kWhileLive | kRnrTimer},
     {0, kWhileLive},
     {0, kCurrentState | kQkey}},
    {QpState::kSqd, QpState::kSqd,
     {0, kWhileDrained | kPort | kRetries | kResponderResources | kRnrTimer},
     {0, kWhileDrained},
     {0, kPkey | kQkey}},
    {QpState::kSqError, QpState::kRts,
     {},
     {0, kCurrentState | kAccess},
     {0, kCurrentState | kQkey}},
};

struct DcTransition {
  QpType type;
  QpState from;
  QpState to;
  Needs needs;
};

// An initiator too can go to Reset and to Error. A target cannot.
constexpr DcTransition kDcTransitions[] = {
    {QpType::kDci, QpState::kReset, QpState::kInit, {kPkey | kPort}},
    {QpType::kDci, QpState::kInit,  QpState::kInit, {0, kPkey | kPort}},
    {QpType::kDci, QpState::kInit,  QpState::kRtr,  {kMtu, kPkey | kAddress}},
    {QpType::kDci, QpState::kRtr,   QpState::kRts,  {kSendPsn | kRetries, kRnrTimer}},
    {QpType::kDci, QpState::kRts,   QpState::kRts,  {0, kRnrTimer}},
    {QpType::kDct, QpState::kReset, QpState::kInit, {kPkey | kPort | kAccess}},
    {QpType::kDct, QpState::kInit,  QpState::kRtr,  {kAddress | kMtu | kRnrTimer}},
};
// clang-format on

// XRC needs what RC does, less these.
Mask IgnoredOn(QpType type) {
  if (type == QpType::kXrcSend) return kResponderResources | kRnrTimer;
  return type == QpType::kXrcReceive ? kInitiatorDepth | kRetry | kRnrRetry : 0;
}

// Reset, RTR and Error are a work queue's only states.
std::optional<Needs> NeedsOfWorkQueue(QpState from, QpState to) {
  const bool allowed = to == QpState::kReset || (to == QpState::kRtr && from != QpState::kError) ||
                       (to == QpState::kError && from != QpState::kReset);
  return allowed ? std::optional(Needs{0, kCurrentState | kStripVlan}) : std::nullopt;
}

std::optional<Needs> NeedsOf(QpType type, QpState from, QpState to) {
  if (type == QpType::kWorkQueue) return NeedsOfWorkQueue(from, to);
  const bool stops = to == QpState::kReset || (to == QpState::kError && from != QpState::kReset);
  if (stops && type != QpType::kDct) return Needs{};
  if (IsDc(type)) {
    for (const DcTransition& row : kDcTransitions) {
      if (row.type == type && row.from == from && row.to == to) return row.needs;
    }
    return std::nullopt;
  }
  for (const Transition& transition : kTransitions) {
    if (transition.from != from || transition.to != to) continue;
    if (type == QpType::kRawPacket) return Needs{from == QpState::kReset ? kPort : Mask{0}};
    return IsReliable(type) ? transition.rc : type == QpType::kUc ? transition.uc : transition.ud;
  }
  return std::nullopt;
}

std::string NamesIn(Mask mask) {
  std::vector<std::string> names;
  for (size_t bit = 0; bit < std::size(kAttributes); ++bit) {
    if ((mask >> bit & 1) != 0) names.emplace_back(kAttributes[bit].name);
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace

void DropWhatIsIgnored(QpType type, QpChange& change) {
  if (type == QpType::kXrcSend) change.responder_resources = change.min_rnr_timer = std::nullopt;
  if (type == QpType::kXrcReceive) {
    change.initiator_depth = change.retry_count = change.rnr_retry = std::nullopt;
  }
}

absl::Status CheckTransition(QpType type, QpState from, const QpChange& change) {
  const QpState to = change.state.value_or(from);
  const auto refuse = [&](const std::string& reason) {
    return Error(EINVAL, "%s to %s %s on %s", std::string(NameOf(from)), std::string(NameOf(to)),
                 reason, std::string(NameOf(type)));
  };
  const std::optional<Needs> needs = NeedsOf(type, from, to);
  if (!needs) return refuse("is not a transition");
  if (IsDc(type) && !change.state) return refuse("needs IBV_QP_STATE");
  Mask given = 0;
  for (size_t bit = 0; bit < std::size(kAttributes); ++bit) {
    given |= Mask{kAttributes[bit].present(change)} << bit;
  }
  if (const Mask missing = needs->required & ~IgnoredOn(type) & ~given; missing != 0) {
    return refuse("needs " + NamesIn(missing));
  }
  if (const Mask surplus = given & ~(needs->required | needs->optional); surplus != 0) {
    return refuse("does not take " + NamesIn(surplus));
  }
  if (change.current_state.value_or(from) != from) {
    return Error(EINVAL, "the QP is in %s, not %s", std::string(NameOf(from)),
                 std::string(NameOf(*change.current_state)));
  }
  return absl::OkStatus();
}

std::string_view NameOf(QpState state) {
  constexpr std::string_view kNames[] = {"Reset", "Init", "RTR", "RTS", "SQD", "SQ error", "Error"};
  return kNames[static_cast<size_t>(state)];
}

std::string_view NameOf(QpType type) {
  // clang-format off
  switch (type) {
    case QpType::kRc: return "RC";
    case QpType::kUc: return "UC";
    case QpType::kUd: return "UD";
    case QpType::kRawPacket: return "raw packet";
    case QpType::kWorkQueue: return "work queue";
    case QpType::kXrcSend: return "XRC send";
    case QpType::kXrcReceive: return "XRC receive";
    case QpType::kDci: return "DCI";
    case QpType::kDct: return "DCT";
  }
  // clang-format on
  return "";
}

}  // namespace vrnic::daemon
