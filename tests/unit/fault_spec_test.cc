// Reading a fault's SPEC, and when the fault then fires.
#include <gmock/gmock.h>

#include "daemon/lab/injected_fault.h"

namespace vrnic::daemon {
namespace {

using std::chrono::milliseconds;

FaultSpec Spec(const std::string& text) { return FaultSpec::Parse(text).value(); }

// Which of the first `draws` it fires on.
std::vector<int> HitsOf(const std::string& text, int draws) {
  InjectedFault fault(1, Spec(text), {});
  std::vector<int> hits;
  for (int draw = 0; draw < draws; ++draw) {
    if (fault.Draw(Instant() + milliseconds(draw))) hits.push_back(draw);
  }
  EXPECT_EQ(fault.hits(), hits.size());
  return hits;
}

TEST(FaultSpec, TakesValuesAsPeopleWriteThem) {
  EXPECT_EQ(Spec(" Drop: RATE = 5%, seed=0x10 ,").rate, 0.05);
  EXPECT_EQ(Spec("delay:time=1.5MS,jitter=1ms").time, std::chrono::microseconds(1500));
  EXPECT_EQ(Spec("completion:status=ibv_wc_retry_exc_err").status, Status::kRetryExceeded);
  EXPECT_EQ(Spec("event:type=IBV_EVENT_SRQ_ERR").event, EventType::kSrqError);
  EXPECT_EQ(Spec("verb:name=ibv_reg_mr,errno=enomem").error, ENOMEM);
  EXPECT_EQ(Spec("verb:name=rdma_connect,errno=110").error, ETIMEDOUT);
  EXPECT_EQ(Spec("drop:qp=0x200").qp, Qpn{0x200});

  const FaultSpec throttle = Spec("throttle:rate=0.5,rate=2.5Gbit");
  EXPECT_EQ(throttle.bits_per_second, 2.5e9);
  EXPECT_EQ(throttle.rate, 0.5);
}

TEST(FaultSpec, RefusalNamesTheWordAndTheChoices) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "unknown fault ''; the choices are drop, duplicate"},
      {"dorp:rate=1", "unknown fault 'dorp'; the choices are drop, duplicate"},
      {"drop:rat=1", "drop has no key 'rat'; its keys are device, port"},
      {"drop:time=1ms", "drop has no key 'time'"},
      {"drop:rate", "rate needs a value"},
      {"drop:rate=5", "such as 0.05 or 5%; not '5'"},
      {"drop:rate=nan", "not 'nan'"},
      {"drop:rate=0,05", "drop has no key '05'"},
      {"drop:count=0", "count must be a whole number from 1, not '0'"},
      {"drop:after=-1", "not '-1'"},
      {"drop:seed=1,seed=2", "seed is given twice"},
      {"drop:qp=0x1000000", "from 1 to 16777215"},
      {"drop:opcode=send+recv", "unknown opcode 'recv'; the choices are send, write"},
      {"drop:direction=up", "the choices are out, in, both"},
      {"partition:peer=server", "peer must be a unicast IPv4 or IPv6 address, not 'server'"},
      {"delay", "delay needs time="},
      {"delay:time=2", "in us, ms, s, m or h; not '2'"},
      {"delay:time=inf", "not 'inf'"},
      {"delay:time=1ms,jitter=2ms", "jitter must not be longer"},
      {"throttle:rate=10gb", "a speed in kbit, mbit or gbit"},
      {"throttle:rate=0.5", "throttle needs a speed"},
      {"throttle:rate=0gbit", "at least 1kbit"},
      {"verb:name=regmr", "unknown verb 'regmr'; the choices are open_device"},
      {"verb:name=reg_mr,errno=ENOMEN", "unknown errno 'ENOMEN'"},
      {"verb:name=reg_mr,errno=0", "unknown errno '0'"},
      {"verb:name=reg_mr,qp=5", "reg_mr is not called on a QP"},
      {"verb:name=rdma_listen,device=mlx5_0", "rdma_listen is not called on a device"},
      {"completion:status=SUCCESS", "unknown status 'SUCCESS'; the choices are LOC_LEN_ERR"},
      {"event:type=BOOM", "unknown type 'BOOM'; the choices are CQ_ERR"},
      {"drop\nfatal", "one line"},
  };
  for (const auto& [text, sentence] : cases) {
    EXPECT_THAT(std::string(FaultSpec::Parse(text).status().message()),
                testing::HasSubstr(sentence))
        << text;
  }
}

TEST(InjectedFault, FiresAfterSomeAndOnlySoOftenOrSoLong) {
  EXPECT_THAT(HitsOf("drop:after=3,count=2", 10), testing::ElementsAre(3, 4));
  EXPECT_THAT(HitsOf("drop:after=2,for=3ms", 10), testing::ElementsAre(2, 3, 4));
  EXPECT_THAT(HitsOf("drop:rate=0", 1000), testing::IsEmpty());
  EXPECT_THAT(HitsOf("fatal:after=7", 10), testing::ElementsAre(7));
  EXPECT_THAT(HitsOf("port_flap:down=1ms,up=3ms", 10), testing::ElementsAre(0, 4, 8));
}

TEST(InjectedFault, SeedAndKindDecideTheHits) {
  const std::vector<int> hits = HitsOf("drop:rate=0.05,seed=1", 20'000);
  EXPECT_NEAR(hits.size(), 1000, 100);
  EXPECT_EQ(HitsOf("drop:rate=0.05,seed=1", 20'000), hits);
  EXPECT_NE(HitsOf("drop:rate=0.05,seed=2", 20'000), hits);
  EXPECT_NE(HitsOf("corrupt:rate=0.05,seed=1", 20'000), hits);
}

TEST(InjectedFault, FiresOnlyInItsTime) {
  const Instant begins = Instant() + milliseconds(5);
  const Instant ends = begins + milliseconds(5);
  InjectedFault fault(1, Spec("drop"), {.begins = begins, .ends = ends});
  EXPECT_EQ(fault.StateAt(Instant()), InjectedFault::State::kScheduled);
  EXPECT_EQ(fault.StateAt(begins), InjectedFault::State::kActive);
  EXPECT_EQ(fault.StateAt(ends), InjectedFault::State::kEnded);
  for (const Instant now : {Instant(), begins, ends}) EXPECT_EQ(fault.Draw(now), now == begins);
  EXPECT_EQ(fault.seen(), 1);
}

}  // namespace
}  // namespace vrnic::daemon
