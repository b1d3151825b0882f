// What the tests of injected faults share.
#pragma once

#include "tests/native/every_model.h"

namespace vrnic::test {

class WithFaults : public EveryModel {
 protected:
  ~WithFaults() override { EXPECT_TRUE(admin.ClearFaults().ok()); }

  // Adds a fault on one node's device, and returns its id.
  uint32_t Inject(const Node& node, const std::string& spec) const {
    const char* separator = spec.find(':') == std::string::npos ? ":" : ",";
    return Check(admin.AddFault(spec + separator + "device=" + node.name())).id();
  }

  uint64_t Hits(uint32_t id) const {
    const std::vector<v1::Fault> faults = Check(admin.ListFaults());
    return std::ranges::find(faults, id, &v1::Fault::id)->hits();
  }

  // A counter, or a reason for drops.
  uint64_t Counted(const Node& node, const std::string& name) const {
    const v1::DeviceStatus status = StatusOf(node);
    if (status.counters().contains(name)) return status.counters().at(name);
    return status.drops().contains(name) ? status.drops().at(name) : 0;
  }

  static QpState StateOf(const QueuePair& qp) { return Check(qp.Query()).state; }

  // Sends empty messages, each once the one before has arrived.
  void Ping(const Link& link, int times = 1) const {
    for (int i = 0; i < times; ++i) {
      Check(link.b.PostReceive({.id = 2}));
      ASSERT_THAT(a.Run(link.a, {.id = 1}), Succeeded(1));
      ASSERT_THAT(b.Next(), Succeeded(2));
    }
  }
};

}  // namespace vrnic::test
