// Frames that are cut short or damaged, and the switch's table.
#include "daemon/wire/ethernet_frame.h"

#include <gtest/gtest.h>

#include <random>

#include "daemon/fabric/mac_table.h"
#include "daemon/wire/rss_hash.h"
#include "tests/frames.h"

namespace vrnic::daemon {
namespace {

using test::Octets;

FrameReport ReportOf(const Octets& frame) {
  const FrameBytes bytes = std::as_bytes(std::span(frame));
  return InspectFrame(bytes, FrameLayout::Of(bytes));
}

// Each frame has an allocation of its own length, so that AddressSanitizer sees any step past it.
TEST(EthernetFrame, HeadersOfADamagedFrameLieWithinIt) {
  const test::Packet seeds[] = {
      {.vlan = 1, .protocol = IPPROTO_TCP},
      {},
      {.source = "2001:db8::1", .destination = "2001:db8::2", .protocol = IPPROTO_TCP}};
  constexpr uint8_t kTellingBytes[] = {0, 6, 17, 44, 60, 0x4f, 0x81, 0xf0, 0xff};
  std::minstd_rand random(1);
  for (const test::Packet& seed : seeds) {
    const Octets whole = seed.Frame();
    for (int round = 0; round < 3000; ++round) {
      Octets frame(whole.data(),
                   whole.data() + ETH_HLEN + random() % (whole.size() - ETH_HLEN + 1));
      for (int changes = 0; changes < round % 5; ++changes) {
        frame[random() % frame.size()] = kTellingBytes[random() % std::size(kTellingBytes)];
      }
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(frame));
      const FrameLayout layout = FrameLayout::Of(bytes);
      ASSERT_LE(std::max({layout.ip, layout.transport, layout.payload, layout.end}), frame.size());
      FrameReport report;
      FlowKeyOf(bytes, layout);
      HashFrame({.fields = kAllHashFields}, bytes, layout, report);
      FillChecksums(bytes, /*ip=*/true, /*transport=*/true);
      ASSERT_EQ(ReportOf(frame).Has(FrameReport::kTransportGood),
                layout.payload != 0 && layout.end != 0);
      if (MakeTcpSegment(bytes, layout.payload, {})) {
        ASSERT_TRUE(ReportOf(frame).Has(FrameReport::kTransportGood));
      }
    }
  }
}

TEST(EthernetFrame, FragmentHasNoTransportAndOptionsAreSkipped) {
  Octets fragment = test::Packet().Frame();
  fragment[ETH_HLEN + 6] = 0x20;
  EXPECT_EQ(ReportOf(fragment).flags, FrameReport::kIpv4 | FrameReport::kFragment);

  Octets frame = test::Packet{.source = "2001:db8::1", .destination = "2001:db8::2"}.Frame();
  frame[ETH_HLEN + 5] += 8;
  frame[ETH_HLEN + 6] = IPPROTO_DSTOPTS;
  frame.insert(frame.begin() + ETH_HLEN + 40, {IPPROTO_UDP, 0, 1, 4, 0, 0, 0, 0});
  EXPECT_EQ(ReportOf(frame).flags, FrameReport::kIpv6 | FrameReport::kUdp | FrameReport::kIpGood |
                                       FrameReport::kTransportGood);
}

TEST(MacTable, FullTableForgetsButNeverMisleads) {
  const auto table = std::make_unique<MacTable>();
  const auto mac = [](uint16_t n) {
    return Mac{2, 0, 0, 0, static_cast<uint8_t>(n >> 8), static_cast<uint8_t>(n)};
  };
  constexpr uint16_t kStations = 50'000;
  for (uint16_t n = 1; n <= kStations; ++n) table->Learn(mac(n), n);
  int known = 0;
  for (uint16_t n = 1; n <= kStations; ++n) {
    const std::optional<MacTable::PortId> port = table->Find(mac(n));
    ASSERT_EQ(port.value_or(n), n);
    known += port ? 1 : 0;
  }
  EXPECT_EQ(known, 8192);
  table->Learn(mac(kStations), 7);
  EXPECT_EQ(table->Find(mac(kStations)), 7);
  table->Forget(7);
  EXPECT_EQ(table->Find(mac(kStations)), std::nullopt);
}

}  // namespace
}  // namespace vrnic::daemon
