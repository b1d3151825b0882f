#include "daemon/verbs/event_queue.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <numeric>

namespace vrnic::daemon {
namespace {

using ::testing::ElementsAre;

class Events : public ::testing::Test {
 protected:
  std::vector<uint64_t> ReadUpTo(size_t most) const {
    std::vector<uint64_t> cookies;
    for (uint64_t cookie = 0;
         cookies.size() < most && recv(reader_.get(), &cookie, sizeof cookie, MSG_DONTWAIT) > 0;) {
      cookies.push_back(cookie);
    }
    return cookies;
  }

  uint32_t Withdraw(uint64_t cookie) {
    return queue_.Withdraw(cookie, [](absl::FunctionRef<void()> blocking) { blocking(); });
  }

  Scheduler scheduler_;
  ipc::UniqueFd reader_;
  EventQueue<CompletionEvent> queue_{scheduler_, EventSockets::Create(reader_).value()};
};

TEST_F(Events, OnlyTheUnreadOnesOfOneObjectAreWithdrawn) {
  for (const uint64_t cookie : {1, 2, 1, 3, 1, 2}) ASSERT_TRUE(queue_.Post({cookie}));
  EXPECT_THAT(ReadUpTo(1), ElementsAre(1));
  EXPECT_EQ(Withdraw(1), 2);
  EXPECT_THAT(ReadUpTo(10), ElementsAre(2, 3, 2));
  EXPECT_EQ(Withdraw(2), 0);
}

TEST_F(Events, ThoseRaisedDuringAWithdrawalKeepTheirPlace) {
  ASSERT_TRUE(queue_.Post({2}));
  const auto meanwhile = [&](absl::FunctionRef<void()> blocking) {
    blocking();
    queue_.Post({1});
    queue_.Post({3});
  };
  EXPECT_EQ(queue_.Withdraw(1, meanwhile), 1);
  EXPECT_THAT(ReadUpTo(10), ElementsAre(2, 3));
}

TEST_F(Events, MoreThanTheSocketHoldsArriveInOrder) {
  std::vector<uint64_t> posted(20'000);
  std::iota(posted.begin(), posted.end(), 0);
  for (const uint64_t cookie : posted) ASSERT_TRUE(queue_.Post({cookie}));
  std::vector<uint64_t> read = ReadUpTo(posted.size());
  while (scheduler_.next_deadline() != kNever) {
    scheduler_.SetTime(scheduler_.next_deadline());
    scheduler_.FireTimers();
    scheduler_.RunNext();
    for (const uint64_t cookie : ReadUpTo(posted.size())) read.push_back(cookie);
  }
  EXPECT_EQ(read, posted);
}

TEST_F(Events, ReaderThatNeverReadsLosesThemAndBlocksNobody) {
  uint32_t posted = 0;
  while (posted < 1'000'000 && queue_.Post({1})) ++posted;
  EXPECT_LT(posted, 200'000);
  EXPECT_EQ(Withdraw(1), posted);
  EXPECT_TRUE(queue_.Post({7}));
  EXPECT_THAT(ReadUpTo(10), ElementsAre(7));
}

}  // namespace
}  // namespace vrnic::daemon
