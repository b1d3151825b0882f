// A random walk over the verbs, checked against a model in which memory is plain arrays and each
// request happens at once, in order. --gtest_random_seed=N repeats a walk.
#include <algorithm>
#include <cstring>
#include <deque>
#include <random>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/variable.h"

namespace vrnic::test {
namespace {

constexpr uint32_t kRegionsEach = 4;
constexpr uint32_t kRegionBytes = 24 * kPage;

struct ModelledRegion {
  Region real;
  Bytes model;
};

// A range of a region, both as the card and as the model see it.
struct Range {
  ibv_sge local;
  Remote remote;
  uint8_t* model;
};

// One of the two devices.
struct Side {
  const Device* device;
  std::vector<ModelledRegion> regions;
  std::vector<uint32_t> freed_keys;
};

// What a batch of requests on one connection is to bring about.
struct Batch {
  const Endpoint& requester;
  const Endpoint& responder;
  Side& here;
  Side& there;
  std::vector<Work> requests;
  std::deque<Bytes> inline_data;
  std::vector<CompletionMatcher> sends;
  std::vector<CompletionMatcher> receives;
  bool reading = false;  // A READ or atomic may still be under way.
  bool failed = false;
};

class Walk {
 public:
  Walk(uint32_t seed, const Device& near, const Device& far, std::vector<Pair> connections)
      : random_(seed),
        atomics_(TheCard().Has(Feature::kAtomics)),
        sides_{{&near}, {&far}},
        connections_(std::move(connections)) {
    for (Side& side : sides_) {
      for (uint32_t i = 0; i < kRegionsEach; ++i) side.regions.push_back(NewRegion(side));
      ReplaceRegion(side);
    }
    for (const Pair& pair : connections_) Renew(pair);
  }

  void Step() {
    const Pair& pair = connections_[Below(connections_.size())];
    switch (Below(16)) {
      case 0:
        return ReplaceRegion(sides_[Below(2)]);
      case 1:
        return Renew(pair);
      case 2:
        if (!TheCard().Has(Feature::kCqResize)) return;
        return Must(ibv_resize_cq(pair.near.send_cq().get(), 32 << Below(4)), "ibv_resize_cq");
      default:
        return RunBatch(pair);
    }
  }

 private:
  uint32_t Below(uint32_t limit) { return random_() % limit; }
  bool OneIn(uint32_t chances) { return Below(chances) == 0; }
  // Small lengths are as likely as large ones.
  uint32_t Length() { return 1 + Below(2 << Below(15)); }

  Bytes RandomBytes(uint32_t length) {
    Bytes bytes(length);
    for (uint32_t i = 0; i < length; i += 1 + length / 256) bytes[i] = random_();
    return bytes;
  }

  ModelledRegion NewRegion(const Side& side) {
    const Memory memory = OneIn(2) ? Memory::kPrivate : Memory::kShared;
    ModelledRegion region = {
        Region(kRegionBytes, memory, {.page_offset = 8 * Below(512), .pd = side.device->pd()}),
        Noise(kRegionBytes)};
    region.real.Store(region.model);
    return region;
  }

  void ReplaceRegion(Side& side) {
    ModelledRegion replaced = NewRegion(side);
    std::swap(replaced, side.regions[Below(kRegionsEach)]);
    side.freed_keys.push_back(replaced.real.mr()->rkey);
    replaced.real.Deregister();
    EXPECT_THAT(replaced.real, Holds(replaced.model));
  }

  void Renew(const Pair& pair) {
    const uint32_t psn = OneIn(2) ? Below(1 << 24) : (1 << 24) - 1 - Below(64);
    const uint8_t depth = 1 << Below(3);
    Reconnect(pair.near, pair.far,
              {.mtu = static_cast<ibv_mtu>(IBV_MTU_256 + Below(5)),
               .send_psn = psn,
               .receive_psn = psn,
               .initiator_depth = depth,
               .responder_resources = depth});
  }

  Range Pick(ModelledRegion& region, uint32_t length, uint32_t alignment = 1) {
    const uint32_t offset = Below(kRegionBytes - length + 1) / alignment * alignment;
    return {region.real.Piece(offset, length), region.real.At(offset), &region.model[offset]};
  }
  Range Pick(Side& side, uint32_t length, uint32_t alignment = 1) {
    return Pick(side.regions[Below(kRegionsEach)], length, alignment);
  }

  // Ranges in different regions, so that they do not overlap, with `length` bytes in all.
  std::vector<Range> PickList(Side& side, uint32_t length, const char* limit) {
    const uint32_t first = Below(kRegionsEach);
    const uint32_t cut = Below(length);
    if (cut == 0 || OneIn(2) || TheCard().Limit(limit) == 1)
      return {Pick(side.regions[first], length)};
    return {Pick(side.regions[first], cut),
            Pick(side.regions[(first + 1) % kRegionsEach], length - cut)};
  }

  static Pieces PiecesOf(const std::vector<Range>& ranges) {
    Pieces pieces(ranges.size());
    std::ranges::transform(ranges, pieces.begin(), &Range::local);
    return pieces;
  }

  static void Scatter(const Bytes& message, const std::vector<Range>& ranges) {
    size_t done = 0;
    for (const Range& range : ranges) {
      const size_t part = std::min<size_t>(range.local.length, message.size() - done);
      std::memcpy(range.model, message.data() + done, part);
      done += part;
    }
  }

  Work SendOrWrite(Batch& batch) {
    const bool is_inline = OneIn(4);
    Bytes message;
    Pieces source;
    if (is_inline) {
      message = batch.inline_data.emplace_back(RandomBytes(1 + Below(32)));
      source = {PieceOf(batch.inline_data.back().data(), message.size())};
    } else {
      for (const Range& range : PickList(batch.here, Length(), "max_sge")) {
        message.insert(message.end(), range.model, range.model + range.local.length);
        source.push_back(range.local);
      }
    }

    const bool is_send = OneIn(2);
    const std::vector<Range> target =
        is_send ? PickList(batch.there, message.size() + Below(64), "max_recv_sge")
                : std::vector{Pick(batch.there, message.size())};
    Scatter(message, target);
    Work work = is_send ? Send(source) : Write(source, target[0].remote);
    if (is_inline) work.Inline();
    const bool has_immediate = OneIn(3) && TheCard().Has(Feature::kImmediates);
    if (has_immediate) work.WithImmediate(random_());
    if (is_send || has_immediate) {
      const uint64_t id = random_();
      batch.responder.PostReceive(is_send ? PiecesOf(target) : Pieces(), id);
      batch.receives.push_back(testing::AllOf(
          Completes(id), Succeeded(is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM),
          testing::Truly([request = work.request(), has_immediate,
                          length = message.size()](const ibv_wc& received) {
            return received.byte_len == length &&
                   has_immediate == ((received.wc_flags & IBV_WC_WITH_IMM) != 0) &&
                   (!has_immediate || received.imm_data == request.imm_data);
          })));
    }
    return work;
  }

  Work RandomRead(Batch& batch) {
    const uint32_t length = Length();
    const Range source = Pick(batch.there, length);
    const std::vector<Range> target = PickList(batch.here, length, "max_sge_rd");
    Scatter({source.model, source.model + length}, target);
    return Read(PiecesOf(target), source.remote);
  }

  Work RandomAtomic(Batch& batch) {
    const Range word = Pick(batch.there, 8, 8);
    const Range result = Pick(batch.here, 8);
    uint64_t old_value = 0;
    std::memcpy(&old_value, word.model, 8);
    std::memcpy(result.model, &old_value, 8);
    const uint64_t operand = random_();
    const uint64_t guess = old_value + Below(2);
    const bool adds = OneIn(2);
    const uint64_t swapped = guess == old_value ? operand : old_value;
    const uint64_t new_value = adds ? old_value + operand : swapped;
    std::memcpy(word.model, &new_value, 8);
    return adds ? FetchAdd(result.local, word.remote, operand)
                : CompareSwap(result.local, word.remote, guess, operand);
  }

  // A request that changes no memory, and the status that it must get.
  std::pair<Work, ibv_wc_status> FlawedRequest(Batch& batch) {
    const uint32_t length = Length();
    ibv_sge local = Pick(batch.here, length).local;
    Remote remote = Pick(batch.there, length).remote;
    ibv_wc_status status = IBV_WC_REM_ACCESS_ERR;
    switch (Below(3)) {
      case 0:
        remote.key = batch.there.freed_keys[Below(batch.there.freed_keys.size())];
        break;
      case 1:
        remote = batch.there.regions[0].real.At(kRegionBytes - Below(length));
        break;
      default:
        local = batch.here.regions[0].real.Piece(kRegionBytes - Below(length), length);
        status = IBV_WC_LOC_PROT_ERR;
    }
    // On iWARP a WRITE does not wait to hear that it was refused.
    const bool writes = OneIn(2) && (status == IBV_WC_LOC_PROT_ERR || !TheCard().iwarp());
    return {writes ? Write({local}, remote) : Read({local}, remote), status};
  }

  void AddRequest(Batch& batch, bool last) {
    std::pair<Work, ibv_wc_status> next = {Send({}), IBV_WC_SUCCESS};
    auto& [work, status] = next;
    if (batch.failed) {
      next = {Write({Pick(batch.here, 64).local}, Pick(batch.there, 64).remote),
              IBV_WC_WR_FLUSH_ERR};
    } else if (OneIn(60)) {
      next = FlawedRequest(batch);
    } else if (OneIn(4)) {
      work = RandomRead(batch);
    } else {
      work = atomics_ && OneIn(5) ? RandomAtomic(batch) : SendOrWrite(batch);
    }

    // Without a fence, later work may overtake a READ's or an atomic's access to memory.
    const ibv_wr_opcode opcode = work.request().opcode;
    if (batch.reading && opcode != IBV_WR_RDMA_READ) {
      work.Fenced();
      batch.reading = false;
    }
    batch.reading |= opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
                     opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    batch.failed = status != IBV_WC_SUCCESS;

    const uint64_t id = random_();
    const bool signalled = last || OneIn(2);
    if (!signalled) work.Unsignalled();
    if (signalled || batch.failed) batch.sends.push_back(Ends(id, status));
    batch.requests.push_back(work.Id(id));
  }

  void RunBatch(const Pair& pair) {
    Batch batch = OneIn(2) ? Batch{pair.near, pair.far, sides_[0], sides_[1]}
                           : Batch{pair.far, pair.near, sides_[1], sides_[0]};
    for (uint32_t left = 1 + Below(16); left > 0; --left) AddRequest(batch, left == 1);
    batch.requester.PostAll(batch.requests);

    for (const auto& expected : batch.sends) ASSERT_THAT(batch.requester.NextSend(), expected);
    for (const auto& expected : batch.receives)
      ASSERT_THAT(batch.responder.NextReceive(), expected);
    ASSERT_FALSE(batch.requester.send_cq().Poll() || batch.responder.receive_cq().Poll());
    for (const Side& side : sides_) {
      for (const ModelledRegion& region : side.regions) {
        if (std::memcmp(region.real.data(), region.model.data(), kRegionBytes) == 0) continue;
        ASSERT_THAT(region.real, Holds(region.model));
      }
    }
    if (batch.failed) {
      ASSERT_EQ(batch.requester.state(), IBV_QPS_ERR);
      Renew(pair);
    }
  }

  std::mt19937_64 random_;
  bool atomics_;
  Side sides_[2];
  std::vector<Pair> connections_;
};

TEST_P(EveryLink, RandomWalkAgreesWithTheModel) {
  const int seed = testing::UnitTest::GetInstance()->random_seed();
  std::cout << "To repeat this walk: --gtest_random_seed=" << seed << std::endl;
  // The buffers of a batch may overlap, so no message must wait in its CQE until it is polled.
  const Variable in_order("MLX5_SCATTER_TO_CQE", "0");
  std::vector<Pair> connections;
  connections.reserve(3);
  for (const uint32_t depth : {16, 20, 64}) {
    connections.push_back(UnconnectedPair({.depth = depth}));
  }

  Walk walk(seed, near(), far(), std::move(connections));
  for (int step = 0; step < 600 && !HasFailure(); ++step) {
    SCOPED_TRACE(testing::Message() << "step " << step);
    walk.Step();
  }
}

}  // namespace
}  // namespace vrnic::test
