#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <vector>

#include "daemon/control/client_registry.h"

namespace vrnic::daemon {

// Reads the counters at scrape time. It holds no shard, so a scrape never stalls the datapath.
class Metrics final : public prometheus::Collectable {
 public:
  Metrics(const Inventory& inventory, const ClientRegistry& clients)
      : inventory_(inventory), clients_(clients) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const Inventory& inventory_;
  const ClientRegistry& clients_;
};

}  // namespace vrnic::daemon
