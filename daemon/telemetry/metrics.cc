#include "daemon/telemetry/metrics.h"

namespace vrnic::daemon {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// A name is unique only in its network namespace, so each series has the id too.
ClientMetric& AddSeries(MetricFamily& family, const HostedDevice& device, const Counter& counter) {
  ClientMetric& series = family.metric.emplace_back();
  series.label = {{"device", device.description().name},
                  {"id", std::to_string(device.description().id)}};
  series.counter.value = static_cast<double>(counter.value());
  return series;
}

template <typename Cause, size_t kCount>
MetricFamily ByCause(std::string name, std::string help, const Devices& devices,
                     std::array<Counter, kCount> DeviceCounters::*counters, size_t first) {
  MetricFamily family{std::move(name), std::move(help), MetricType::Counter};
  for (const auto& device : devices) {
    for (size_t i = first; i < kCount; ++i) {
      AddSeries(family, *device, (device->counters().*counters)[i])
          .label.push_back({"cause", std::string(RuleFor(static_cast<Cause>(i)).name)});
    }
  }
  return family;
}

MetricFamily Gauge(std::string name, std::string help, size_t value) {
  MetricFamily family{std::move(name), std::move(help), MetricType::Gauge};
  family.metric.emplace_back().gauge.value = static_cast<double>(value);
  return family;
}

}  // namespace

std::vector<MetricFamily> Metrics::Collect() const {
  const Devices devices = inventory_.AllDevices();
  std::vector<MetricFamily> families = {
      Gauge("vrnic_devices", "Devices, over all network namespaces.", devices.size()),
      Gauge("vrnic_clients", "Attached processes.", clients_.All().size()),
      ByCause<Fault>("vrnic_device_errors_total", "QP failures, by cause.", devices,
                     &DeviceCounters::faults, static_cast<size_t>(Fault::kNone) + 1),
      ByCause<Drop>("vrnic_device_drops_total", "Packets dropped, by cause.", devices,
                    &DeviceCounters::drops, 0)};
  for (const CounterField& field : kCounterFields) {
    MetricFamily family{"vrnic_device_" + std::string(field.name) + "_total",
                        std::string(field.help), MetricType::Counter};
    for (const auto& device : devices)
      AddSeries(family, *device, device->counters().*field.counter);
    families.push_back(std::move(family));
  }
  return families;
}

}  // namespace vrnic::daemon
