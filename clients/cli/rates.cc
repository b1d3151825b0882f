#include "clients/cli/rates.h"

#include <cmath>
#include <map>
#include <numeric>

namespace vrnic::cli {
namespace {

using Counts = google::protobuf::Map<std::string, uint64_t>;

uint64_t CountOf(const Counts& counts, const std::string& name) {
  const auto found = counts.find(name);
  return found == counts.end() ? 0 : found->second;
}

uint64_t SumOf(const Counts& counts) {
  uint64_t sum = 0;
  for (const auto& [name, count] : counts) sum += count;
  return sum;
}

// Null if nothing was timed. Within a bucket, times are taken to be evenly spread.
Json QuantileSeconds(const v1::Traffic& before, const v1::Traffic& after, double quantile) {
  std::vector<double> counts(after.completion_times().begin(), after.completion_times().end());
  for (int i = 0; i < std::min<int>(before.completion_times_size(), counts.size()); ++i) {
    counts[i] -= static_cast<double>(before.completion_times(i));
  }
  double rank = quantile * std::accumulate(counts.begin(), counts.end(), 0.0);
  for (size_t i = 0; rank > 0 && i < counts.size(); rank -= counts[i++]) {
    if (rank > counts[i]) continue;
    const double upper = std::ldexp(1e-6, static_cast<int>(i));
    return std::lerp(i == 0 ? 0 : upper / 2, upper, rank / counts[i]);
  }
  return nullptr;
}

void AddRates(const v1::Traffic& before, const v1::Traffic& after, double seconds, Json& record) {
  const auto rate = [&](uint64_t (v1::Traffic::*total)() const) {
    return std::llround(static_cast<double>((after.*total)() - (before.*total)()) / seconds);
  };
  record["sent_bytes_per_second"] = rate(&v1::Traffic::sent_bytes);
  record["received_bytes_per_second"] = rate(&v1::Traffic::received_bytes);
  record["messages_per_second"] =
      rate(&v1::Traffic::sent_messages) + rate(&v1::Traffic::received_messages);
  record["latency_p50_seconds"] = QuantileSeconds(before, after, 0.5);
  record["latency_p99_seconds"] = QuantileSeconds(before, after, 0.99);
  record["retransmissions"] = CountOf(after.counters(), "retransmissions");
  record["rnr_naks"] =
      CountOf(after.counters(), "rnr_naks_sent") + CountOf(after.counters(), "rnr_naks_received");
  record["drops"] = SumOf(after.drops());
  record["failed_completions"] = SumOf(after.completions()) -
                                 CountOf(after.completions(), "success") -
                                 CountOf(after.completions(), "wr_flush_err");
}

Json FillRecord(const v1::QueueFill& fill) {
  return {
      {"depth", fill.depth()}, {"occupancy", fill.occupancy()}, {"high_water", fill.high_water()}};
}

Json QpIdentity(const v1::Statistics& statistics, const v1::DeviceStatistics& device,
                const v1::QpStatistics& qp) {
  const auto name = statistics.client_names().find(qp.client());
  return {{"device", device.name()},
          {"device_id", device.id()},
          {"number", qp.number()},
          {"client_id", qp.client()},
          {"program", name != statistics.client_names().end() ? name->second : ""},
          {"type", EnumWord(v1::QpType_Name(qp.type()), "QP_TYPE_")},
          {"state", EnumWord(v1::QpState_Name(qp.state()), "QP_STATE_")},
          {"peer_address", qp.peer_address()},
          {"peer_qp", qp.peer_qp()},
          {"send_queue", FillRecord(qp.send_queue())},
          {"receive_queue", FillRecord(qp.receive_queue())}};
}

}  // namespace

Json RatesBetween(const v1::Statistics& before, const v1::Statistics& after) {
  // By device and QP. No QP has the number 0, which stands for the device itself.
  std::map<std::pair<uint32_t, uint32_t>, const v1::Traffic*> earlier;
  for (const v1::DeviceStatistics& device : before.devices()) {
    earlier[{device.id(), 0}] = &device.traffic();
    for (const v1::QpStatistics& qp : device.qps()) {
      earlier[{device.id(), qp.number()}] = &qp.traffic();
    }
  }
  const double seconds = after.time_seconds() - before.time_seconds();
  // What was not listed before may be old, so it has no rates yet.
  const auto add_rates = [&](uint32_t device, uint32_t qp, const v1::Traffic& now, Json& record) {
    const auto found = earlier.find({device, qp});
    AddRates(found != earlier.end() ? *found->second : now, now, seconds, record);
  };

  Json devices = Json::array();
  Json qps = Json::array();
  for (const v1::DeviceStatistics& device : after.devices()) {
    devices.push_back(
        {{"id", device.id()}, {"name", device.name()}, {"qp_count", device.qp_count()}});
    add_rates(device.id(), 0, device.traffic(), devices.back());
    for (const v1::QpStatistics& qp : device.qps()) {
      qps.push_back(QpIdentity(after, device, qp));
      add_rates(device.id(), qp.number(), qp.traffic(), qps.back());
    }
  }
  return {{"interval_seconds", seconds},
          {"client_count", after.client_names_size()},
          {"devices", devices},
          {"qps", qps}};
}

}  // namespace vrnic::cli
