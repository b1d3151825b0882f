#include <gmock/gmock.h>

#include "daemon/verbs/qp_transitions.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

std::string RefusalOf(QpType type, QpState from, const QpChange& change) {
  const absl::Status status = CheckTransition(type, from, change);
  EXPECT_EQ(ErrnoOf(status), status.ok() ? 0 : EINVAL);
  return std::string(status.message());
}

TEST(Transitions, RefusalNamesWhatIsMissingOrSurplus) {
  QpChange change{.state = QpState::kRtr,
                  .address = AddressVector(),
                  .path_mtu = 1024,
                  .receive_psn = Psn(0),
                  .responder_resources = 1,
                  .destination_qp = Qpn{5}};
  EXPECT_EQ(RefusalOf(QpType::kRc, QpState::kInit, change),
            "Init to RTR needs IBV_QP_MIN_RNR_TIMER on RC");
  EXPECT_EQ(RefusalOf(QpType::kUc, QpState::kInit, change),
            "Init to RTR does not take IBV_QP_MAX_DEST_RD_ATOMIC on UC");
  change.min_rnr_timer = 0;
  EXPECT_EQ(RefusalOf(QpType::kRc, QpState::kInit, change), "");
  EXPECT_EQ(RefusalOf(QpType::kRc, QpState::kReset, change),
            "Reset to RTR is not a transition on RC");
}

TEST(Transitions, AssumedStateMustBeTheRealOne) {
  EXPECT_EQ(RefusalOf(QpType::kUd, QpState::kSqError,
                      {.state = QpState::kRts, .current_state = QpState::kRts}),
            "the QP is in SQ error, not RTS");
}

}  // namespace
}  // namespace vrnic::daemon
