// Ports, their tables, and the addresses that they accept.
#include <cstring>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

TEST_F(OneDevice, EthernetPortIsActiveAndHasNoLid) {
  const ibv_port_attr port = near().QueryPort();
  EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
  EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
  EXPECT_EQ(port.lid, 0);
  EXPECT_LE(port.active_mtu, port.max_mtu);

  if (TheCard().iwarp()) return;  // It has no P_Keys.
  __be16 pkey = 0;
  EXPECT_EQ(ibv_query_pkey(near().context(), kPort, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
  EXPECT_NE(ibv_query_pkey(near().context(), kPort, port.pkey_tbl_len, &pkey), 0);
}

TEST_F(OneDevice, PortThatDoesNotExistIsRefused) {
  ibv_port_attr port = {};
  EXPECT_EQ(ibv_query_port(near().context(), 0, &port), EINVAL);
  EXPECT_EQ(ibv_query_port(near().context(), near().limits().phys_port_cnt + 1, &port), EINVAL);
}

TEST_F(OneDevice, GidQueriesAgree) {
  SKIP_UNLESS(Feature::kGids);
  const std::vector<ibv_gid_entry> gids = near().Gids();
  std::vector<ibv_gid_entry> table(near().QueryPort().gid_tbl_len);
  ASSERT_EQ(ibv_query_gid_table(near().context(), table.data(), table.size(), 0), gids.size());
  for (const ibv_gid_entry& entry : gids) {
    EXPECT_EQ(std::memcmp(&table[entry.gid_index], &entry, sizeof entry), 0);
    ibv_gid gid = {};
    EXPECT_EQ(ibv_query_gid(near().context(), kPort, entry.gid_index, &gid), 0);
    EXPECT_EQ(std::memcmp(gid.raw, entry.gid.raw, sizeof gid), 0);
  }

  ibv_gid_entry entry = {};
  EXPECT_EQ(ibv_query_gid_ex(near().context(), kPort, gids.size(), &entry, 0), ENODATA);
  EXPECT_NE(ibv_query_gid_ex(near().context(), kPort, table.size(), &entry, 0), 0);
}

TEST_F(OneDevice, EveryListedGidCarriesTraffic) {
  SKIP_UNLESS(Feature::kGids);
  for (const ibv_gid_entry& entry : near().Gids()) {
    SCOPED_TRACE(entry.gid_index);
    auto [sender, receiver] = UnconnectedPair();
    sender.Connect({Route(entry, entry.gid), receiver.number()});
    receiver.Connect({Route(entry, entry.gid), sender.number()});
    EXPECT_TRUE(Carries(sender, receiver));
  }
}

// What scripts written for a real host do.
TEST_P(EveryLink, SameGidIndexAtBothEndsCarriesTraffic) {
  SKIP_UNLESS(Feature::kGids);
  for (int index = 0; index < (TheCard().Has(Feature::kRoceV1) ? 4 : 2); ++index) {
    SCOPED_TRACE(index);
    const ibv_gid_entry here = near().Gids().at(index);
    const ibv_gid_entry there = far().Gids().at(index);
    auto [sender, receiver] = UnconnectedPair();
    sender.Connect({Route(here, there.gid), receiver.number()});
    receiver.Connect({Route(there, here.gid), sender.number()});
    EXPECT_TRUE(Carries(sender, receiver));
  }
}

TEST_F(OneDevice, UnusableAddressIsRefusedAndTheQpStaysInInit) {
  SKIP_UNLESS(Feature::kGids);
  const ibv_gid_entry own = near().Gid(GidKind::kLinkLocalIpv6);
  const ibv_gid_entry empty = {.gid_index = static_cast<uint32_t>(near().Gids().size())};
  const std::pair<ibv_ah_attr, int> refusals[] = {
      {{.dlid = 1, .port_num = kPort}, EINVAL},
      {Route(empty, own.gid), ENODATA},
      {Route(own, ParseGid("fe80::dead")), ETIMEDOUT},
  };
  const Endpoint endpoint(near());
  endpoint.Connect({}, {}, IBV_QPS_INIT);
  for (auto [route, error] : refusals) {
    EXPECT_EQ(endpoint.TryModify(endpoint.StepTo(IBV_QPS_RTR, {route, endpoint.number()})), error);
    EXPECT_EQ(endpoint.state(), IBV_QPS_INIT);
    EXPECT_EQ(Owned<ibv_ah>(ibv_create_ah(near().pd(), &route)), nullptr);
  }
}

// Holds a port down for as long as it lives.
class Outage {
 public:
  explicit Outage(const Device& device) : name_(device.name()) { Set("down"); }
  ~Outage() { Set("up"); }

 private:
  void Set(const char* state) const {
    EXPECT_EQ(RunVrnic({"port", "set", name_, std::to_string(kPort), state}), 0);
  }

  std::string name_;
};

TEST_F(OneDevice, EveryContextHearsOfAPortGoingDownAndUp) {
  {
    const Outage outage(near());
    for (const Device* device : {&near(), &far()}) {
      EXPECT_EQ(device->NextEvent(), (Event{.type = IBV_EVENT_PORT_ERR, .port = kPort}));
      EXPECT_EQ(device->QueryPort().state, IBV_PORT_DOWN);
    }
  }
  for (const Device* device : {&near(), &far()}) {
    EXPECT_EQ(device->NextEvent(), (Event{.type = IBV_EVENT_PORT_ACTIVE, .port = kPort}));
    EXPECT_EQ(device->QueryPort().state, IBV_PORT_ACTIVE);
  }
}

TEST_P(EveryLink, OutageFailsImpatientQpsAndDelaysPatientOnes) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  const Pair impatient = ConnectedPair({}, {.timeout = 12, .retries = 0});
  const Pair patient = ConnectedPair({}, {.timeout = 17});
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  {
    const Outage outage(far());
    patient.near.Post(Write({source.All()}, target.At(0)));
    EXPECT_THAT(impatient.near.Run(Write({source.All()}, target.At(0))),
                HasStatus(IBV_WC_RETRY_EXC_ERR));
    EXPECT_THAT(target, IsUntouched());
  }
  EXPECT_THAT(patient.near.NextSend(), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

}  // namespace
}  // namespace vrnic::test
