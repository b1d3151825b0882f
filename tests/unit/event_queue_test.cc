#include "daemon/verbs/event_queue.h"

#include <fcntl.h>
#include <gmock/gmock.h>

namespace vrnic::daemon {
namespace {

class EventPipe : public ::testing::Test {
 protected:
  std::vector<uint64_t> ReadUpTo(size_t most) {
    fcntl(reader_.get(), F_SETFL, O_NONBLOCK);
    std::vector<uint64_t> cookies(most);
    const ssize_t bytes = read(reader_.get(), cookies.data(), most * sizeof(uint64_t));
    cookies.resize(std::max<ssize_t>(bytes, 0) / sizeof(uint64_t));
    return cookies;
  }

  ipc::UniqueFd reader_;
  EventQueue<CompletionEvent> queue_ = EventQueue<CompletionEvent>::Create(reader_).value();
  int first_ = 0;
  int second_ = 0;
};

TEST_F(EventPipe, WithdrawsOnlyTheUnreadEventsOfOneSource) {
  for (uint64_t cookie = 0; cookie < 6; ++cookie) {
    ASSERT_TRUE(queue_.Post(cookie % 2 == 0 ? &first_ : &second_, {cookie}));
  }
  EXPECT_THAT(ReadUpTo(1), ::testing::ElementsAre(0));
  EXPECT_EQ(queue_.Withdraw(&first_), 2);
  EXPECT_THAT(ReadUpTo(10), ::testing::ElementsAre(1, 3, 5));
  EXPECT_EQ(queue_.Withdraw(&second_), 0);
}

TEST_F(EventPipe, ReaderThatNeverReadsLosesEventsAndBlocksNobody) {
  uint32_t posted = 0;
  while (posted < 1'000'000 && queue_.Post(&first_, {posted})) ++posted;
  EXPECT_LE(posted, (1 << 20) / sizeof(CompletionEvent));
  EXPECT_EQ(queue_.Withdraw(&first_), posted);
  EXPECT_TRUE(queue_.Post(&second_, {7}));
  EXPECT_THAT(ReadUpTo(10), ::testing::ElementsAre(7));
}

}  // namespace
}  // namespace vrnic::daemon
