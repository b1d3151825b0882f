#include <gtest/gtest.h>

#include <thread>

#include "daemon/engine/errand_box.h"
#include "daemon/verbs/histogram.h"

namespace vrnic::daemon {
namespace {

TEST(Histogram, BucketIncludesItsBound) {
  const std::pair<int64_t, size_t> cases[] = {
      {-5, 0},   {1000, 0},           {1001, 1},           {2000, 1},
      {2001, 2}, {8'388'608'000, 23}, {8'388'608'001, 24}, {INT64_MAX, 24}};
  for (const auto& [nanoseconds, bucket] : cases) {
    Histogram histogram;
    histogram.Add(std::chrono::nanoseconds(nanoseconds));
    EXPECT_EQ(histogram.buckets()[bucket].value(), 1) << nanoseconds;
  }
}

TEST(ErrandBox, ErrandThatNoWorkerFinishesIsTakenBack) {
  ErrandBox box;
  int steps = 0;
  const auto endless = [&] { return ++steps > 0; };
  EXPECT_FALSE(
      box.Run(endless, Clock::now() + std::chrono::milliseconds(1), [&] { box.TakeStep(); }));
  EXPECT_FALSE(box.pending());
  box.TakeStep();
  EXPECT_EQ(steps, 1);
}

TEST(ErrandBox, AnswerSaysWhetherTheLastStepRanEvenAtTheDeadline) {
  ErrandBox box;
  const std::jthread worker([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) box.TakeStep();
  });
  for (int round = 0; round < 200; ++round) {
    int steps = 0;
    const Duration patience = std::chrono::microseconds(round == 0 ? 20'000'000 : round % 50);
    const bool finished = box.Run([&] { return ++steps < 3; }, Clock::now() + patience, [] {});
    EXPECT_EQ(finished, steps == 3);
    EXPECT_TRUE(finished || round != 0);
  }
}

}  // namespace
}  // namespace vrnic::daemon
