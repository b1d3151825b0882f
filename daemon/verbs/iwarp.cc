#include "daemon/verbs/iwarp.h"

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// What becomes of a change, if it is not refused with an errno.
constexpr int kMade = -1;
constexpr int kIgnored = 0;

constexpr size_t kIwarpStates = 6;
using IwarpTransitions = int[kIwarpStates][kIwarpStates];

// clang-format off
// After erdma_modify_qp_internal.
constexpr IwarpTransitions kLenientTransitions = {
    //              Idle      RTR           RTS           Closing   Terminate     Error
    /* Idle */      {kMade,    kMade,        EINVAL,       kIgnored, kIgnored,     kMade},
    /* RTR */       {kIgnored, kIgnored,     EINVAL,       kIgnored, kIgnored,     kMade},
    /* RTS */       {kIgnored, kIgnored,     kIgnored,     kMade,    kMade,        kMade},
    /* Closing */   {kIgnored, ECONNABORTED, ECONNABORTED, kIgnored, ECONNABORTED, kMade},
    /* Terminate */ {kIgnored, kIgnored,     kIgnored,     kIgnored, kIgnored,     kMade},
    /* Error */     {kIgnored, kIgnored,     kIgnored,     kIgnored, kIgnored,     kIgnored},
};

// After iwch_modify_qp. But Error is always within reach, and Closing is never refused, since
// rdma_disconnect asks for it even if the peer has closed first.
constexpr IwarpTransitions kStrictTransitions = {
    //              Idle    RTR       RTS       Closing   Terminate Error
    /* Idle */      {kMade,  kIgnored, EINVAL,   kIgnored, EINVAL,   kMade},
    /* RTR */       {},
    /* RTS */       {EINVAL, kIgnored, kIgnored, kMade,    kMade,    kMade},
    /* Closing */   {EINVAL, kIgnored, EINVAL,   kIgnored, EINVAL,   kMade},
    /* Terminate */ {EINVAL, kIgnored, EINVAL,   kIgnored, kIgnored, kMade},
    /* Error */     {kMade,  kIgnored, EINVAL,   kIgnored, EINVAL,   kIgnored},
};
// clang-format on

size_t IwarpIndexOf(QpState state) {
  return state == QpState::kReset ? 0 : static_cast<size_t>(state) - 1;
}

}  // namespace

absl::StatusOr<QpState> NextIwarpState(const IwarpRules& rules, QpState from,
                                       const QpChange& change) {
  if (rules.access_switches && change.access && from > QpState::kInit) {
    return Error(EIO, "the access flags can be set only in Idle, and the QP is in %s",
                 std::string(IwarpNameOf(from)));
  }
  if (!change.state) return from;
  const IwarpTransitions& table = rules.strict_states ? kStrictTransitions : kLenientTransitions;
  const int outcome = table[IwarpIndexOf(from)][IwarpIndexOf(*change.state)];
  if (outcome <= kIgnored) return outcome == kMade ? *change.state : from;
  if (*change.state == QpState::kRts && from < QpState::kRts) {
    return Error(outcome, "an iWARP QP gets to RTS only by a connection through rdma_cm");
  }
  return Error(outcome, "%s to %s is not a transition on iWARP", std::string(IwarpNameOf(from)),
               std::string(IwarpNameOf(*change.state)));
}

std::string_view IwarpNameOf(QpState state) {
  constexpr std::string_view kNames[] = {"Idle", "RTR", "RTS", "Closing", "Terminate", "Error"};
  return kNames[IwarpIndexOf(state)];
}

}  // namespace vrnic::daemon
