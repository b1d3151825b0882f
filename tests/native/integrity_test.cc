// Every byte of large random transfers, wherever the two ends and their memory are.
// --gtest_random_seed=N picks other transfers.
#include <cstring>
#include <random>

#include "tests/native/node.h"

namespace vrnic::test {
namespace {

constexpr size_t kRegionBytes = 3 << 20;
constexpr uint32_t kMaxPieces = 6;
constexpr int kRounds = 12;
constexpr int kBatch = 4;

struct Placement {
  const char* name;
  std::vector<std::string> daemon_options;
  const char* second_device;
};

struct PathChoice {
  const char* name;
  std::vector<MemoryPath> first;
  std::vector<MemoryPath> second;
};

void PrintTo(const Placement& placement, std::ostream* out) { *out << placement.name; }
void PrintTo(const PathChoice& choice, std::ostream* out) { *out << choice.name; }

// Random bytes in a region, and a private copy to which the test does what the device should.
struct Shadowed {
  MemoryRegion region;
  std::vector<std::byte> expected;
};

struct Piece {
  Shadowed* memory;
  size_t offset;
  uint32_t length;

  std::byte* expected() const { return memory->expected.data() + offset; }
};

class Integrity : public testing::TestWithParam<std::tuple<Placement, PathChoice>> {
 protected:
  size_t Between(size_t low, size_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }

  std::vector<Shadowed> RandomRegions(Node& node, const std::vector<MemoryPath>& paths) {
    std::vector<Shadowed> regions;
    for (const MemoryPath path : paths) {
      MemoryRegion region = node.Region(kRegionBytes, kFullAccess, path);
      // A prime period, so that a copy from the wrong page or packet cannot match.
      std::vector<std::byte> bytes(65'537);
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
      for (size_t at = 0; at < kRegionBytes; at += bytes.size()) {
        memcpy(&region.bytes()[at], bytes.data(), std::min(bytes.size(), kRegionBytes - at));
      }
      bytes.assign(region.bytes().begin(), region.bytes().end());
      regions.push_back({std::move(region), std::move(bytes)});
    }
    return regions;
  }

  // Cuts `length` bytes into pieces at odd places. All lie in the batch's `lane` and none overlap,
  // so the result does not depend on the order in which the device copies.
  std::vector<Piece> Scatter(std::vector<Shadowed>& regions, int lane, size_t length,
                             size_t count) {
    std::vector<Piece> pieces;
    size_t offset = lane * (kRegionBytes / kBatch);
    for (; length > 0; --count) {
      const size_t taken = count == 1 ? length : Between(1, length);
      offset += Between(0, 5000);
      pieces.push_back(
          {&regions[Between(0, regions.size() - 1)], offset, static_cast<uint32_t>(taken)});
      offset += taken;
      length -= taken;
    }
    std::ranges::shuffle(pieces, random);
    return pieces;
  }

  static SgeList SgesOf(const std::vector<Piece>& pieces) {
    SgeList sges;
    for (const Piece& piece : pieces) {
      sges.push_back(piece.memory->region.Slice(piece.offset, piece.length));
    }
    return sges;
  }

  static void ExpectCopy(const std::vector<Piece>& from, const std::vector<Piece>& to) {
    std::vector<std::byte> message;
    for (const Piece& piece : from) {
      message.insert(message.end(), piece.expected(), piece.expected() + piece.length);
    }
    const std::byte* next = message.data();
    for (const Piece& piece : to) {
      memcpy(piece.expected(), next, piece.length);
      next += piece.length;
    }
  }

  void PostTransfer(const Link& link, Opcode opcode, int lane) {
    const size_t length = Between(1, Between(0, 3) == 0 ? 10'000 : 700'000);
    const auto near = Scatter(first, lane, length, Between(1, kMaxPieces));
    const auto far =
        Scatter(second, lane, length, opcode == Opcode::kSend ? Between(1, kMaxPieces) : 1);
    if (opcode == Opcode::kSend) Check(link.b.PostReceive({.id = length, .local = SgesOf(far)}));
    Check(link.a.PostSend({.id = static_cast<uint64_t>(lane),
                           .opcode = opcode,
                           .local = SgesOf(near),
                           .remote = far[0].memory->region.At(far[0].offset)}));
    opcode == Opcode::kRead ? ExpectCopy(far, near) : ExpectCopy(near, far);
  }

  static void VerifyEveryByte(const std::vector<Shadowed>& regions) {
    for (const auto& [region, expected] : regions) {
      if (memcmp(region.bytes().data(), expected.data(), kRegionBytes) == 0) continue;
      FAIL() << "first wrong byte at "
             << std::ranges::mismatch(expected, region.bytes()).in1 - expected.begin();
    }
  }

  const Placement& placement = std::get<0>(GetParam());
  const PathChoice& paths = std::get<1>(GetParam());
  const int seed = GTEST_FLAG_GET(random_seed);
  std::mt19937 random{static_cast<uint32_t>(
      seed + std::hash<std::string>()(std::string(placement.name) + paths.name))};
  Daemon daemon{placement.daemon_options};
  Node a{daemon.runtime_dir(), "mlx5_0"};
  Node b{daemon.runtime_dir(), placement.second_device};
  std::vector<Shadowed> first = RandomRegions(a, paths.first);
  std::vector<Shadowed> second = RandomRegions(b, paths.second);
};

TEST_P(Integrity, RandomTransfersMoveEveryByteAndNoOther) {
  constexpr Opcode kOpcodes[] = {Opcode::kSend, Opcode::kWrite, Opcode::kRead};
  const Link link =
      Connected(a, b, {.max_send_sge = kMaxPieces, .max_recv_sge = kMaxPieces},
                {.first_psn = 0xff'ff00, .mtu = 256U << Between(0, 4), .timeout = 18});
  for (int round = 0; round < kRounds; ++round) {
    SCOPED_TRACE(absl::StrFormat("seed %d, round %d", seed, round));
    int sends = 0;
    for (int lane = 0; lane < kBatch; ++lane) {
      const Opcode opcode = kOpcodes[Between(0, 2)];
      sends += opcode == Opcode::kSend;
      PostTransfer(link, opcode, lane);
    }
    for (int lane = 0; lane < kBatch; ++lane) ASSERT_THAT(a.Next(), Succeeded(lane));
    for (; sends > 0; --sends) {
      const Completion got = b.Next();
      ASSERT_THAT(got, Succeeded(got.length));
    }
    ASSERT_NO_FATAL_FAILURE(VerifyEveryByte(first));
    ASSERT_NO_FATAL_FAILURE(VerifyEveryByte(second));
  }

  // The bytes really took the paths, and crossed the shards, that this case is named for.
  std::map<std::string, uint64_t> totals;
  std::set<uint32_t> shards;
  for (const auto& status : Check(Check(Admin::Connect(daemon.runtime_dir())).ListDevices())) {
    for (const auto& counter : status.counters()) totals[counter.first] += counter.second;
    shards.insert(status.device().shard());
  }
  const auto uses = [&](MemoryPath path) {
    return std::ranges::count(paths.first, path) + std::ranges::count(paths.second, path) > 0;
  };
  EXPECT_EQ(totals["mapped_bytes"] > 0, uses(MemoryPath::kShared));
  EXPECT_EQ(totals["copied_bytes"] > 0, uses(MemoryPath::kPrivate));
  EXPECT_EQ(shards.size(), placement.name == std::string_view("TwoShards") ? 2 : 1);
}

constexpr MemoryPath kShared = MemoryPath::kShared;
constexpr MemoryPath kPrivate = MemoryPath::kPrivate;

INSTANTIATE_TEST_SUITE_P(
    , Integrity,
    testing::Combine(
        testing::Values(
            Placement{"OneDevice", {}, "mlx5_0"},
            Placement{
                "TwoDevices", {"--model", "mlx5:shard=0", "--model", "mlx5:shard=0"}, "mlx5_1"},
            Placement{
                "TwoShards", {"--model", "mlx5:shard=0", "--model", "mlx5:shard=1"}, "mlx5_1"}),
        testing::Values(PathChoice{"Shared", {kShared}, {kShared}},
                        PathChoice{"Private", {kPrivate}, {kPrivate}},
                        PathChoice{"Mixed", {kShared, kPrivate}, {kShared, kPrivate}})),
    [](const auto& info) {
      return std::string(std::get<0>(info.param).name) + std::get<1>(info.param).name;
    });

}  // namespace
}  // namespace vrnic::test
