#include "daemon/control/statistics.h"

#include "daemon/engine/survey.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon {
namespace {

using CountsByName = google::protobuf::Map<std::string, uint64_t>;

void PutUnlessZero(CountsByName& counts, std::string_view name, const Counter& counter) {
  if (counter.value() != 0) counts[std::string(name)] = counter.value();
}

void PutStatuses(const StatusTally& statuses, CountsByName& counts) {
  for (const NamedStatus& status : kStatusWords) {
    PutUnlessZero(counts, status.Label(), statuses[status.meaning]);
  }
}

void PutFill(const Fill& fill, v1::QueueFill& out) {
  out.set_depth(fill.depth);
  out.set_occupancy(fill.occupancy);
  out.set_high_water(fill.high_water);
}

void PutVolume(const CountedOpcode& opcode, const OpcodeTally::Volume& volume,
               google::protobuf::Map<std::string, v1::Volume>& volumes) {
  if (volume.messages.value() == 0) return;
  v1::Volume& out = volumes[std::string(opcode.label)];
  out.set_messages(volume.messages.value());
  out.set_bytes(volume.bytes.value());
}

void PutTraffic(const QueueCounters& counters, v1::Traffic& out) {
  for (const CountedOpcode& opcode : kCountedOpcodes) {
    const OpcodeTally::Volume& sent = counters.sent[opcode.opcode];
    const OpcodeTally::Volume& received = counters.received[opcode.opcode];
    PutVolume(opcode, sent, *out.mutable_sent());
    PutVolume(opcode, received, *out.mutable_received());
    out.set_sent_messages(out.sent_messages() + sent.messages.value());
    out.set_received_messages(out.received_messages() + received.messages.value());
    out.set_sent_bytes(out.sent_bytes() + (opcode.fetches ? received : sent).bytes.value());
    out.set_received_bytes(out.received_bytes() + (opcode.fetches ? sent : received).bytes.value());
  }
  PutStatuses(counters.statuses, *out.mutable_completions());
  for (size_t i = 0; i < counters.drops.size(); ++i) {
    PutUnlessZero(*out.mutable_drops(), RuleFor(static_cast<Drop>(i)).name, counters.drops[i]);
  }
  for (const auto& field : kQueueCounterFields) {
    PutUnlessZero(*out.mutable_counters(), field.name, counters.*field.counter);
  }
  auto& times = *out.mutable_completion_times();
  for (const Counter& bucket : counters.completion_time.buckets()) times.Add(bucket.value());
  while (!times.empty() && *times.rbegin() == 0) times.RemoveLast();
}

void PutQp(const QpSample& qp, v1::QpStatistics& out) {
  out.set_number(qp.number);
  out.set_client(qp.client);
  out.set_type(v1::ToProto(qp.type));
  out.set_state(v1::ToProto(qp.state));
  out.set_paused(qp.paused);
  out.set_port(qp.port);
  out.set_send_cq(qp.send_cq);
  out.set_receive_cq(qp.receive_cq);
  if (qp.peer) {
    out.set_peer_address(qp.peer->Name());
    out.set_peer_device(qp.peer->device);
    out.set_peer_qp(qp.peer->qp);
  }
  PutFill(qp.send_queue, *out.mutable_send_queue());
  PutFill(qp.receive_queue, *out.mutable_receive_queue());
  PutTraffic(qp.counters, *out.mutable_traffic());
  out.set_last_error(qp.last_error);
}

void PutCq(const CqSample& cq, v1::CqStatistics& out) {
  out.set_number(cq.number);
  out.set_client(cq.client);
  out.set_overrun(cq.overrun);
  PutFill(cq.fill, *out.mutable_fill());
  PutStatuses(cq.statuses, *out.mutable_completions());
}

void PutPort(const PortSample& port, v1::PortStatistics& out) {
  out.set_number(port.number);
  out.set_active(port.active);
  out.set_mtu(port.mtu);
  if (port.lid != 0 || port.address) {
    out.set_address(PeerSample{port.address.value_or(Gid()), port.lid}.Name());
  }
}

void PutDevice(const DeviceSample& device, v1::DeviceStatistics& out) {
  const DeviceDescription& description = device.description();
  out.set_id(description.id);
  out.set_name(description.name);
  out.set_model(description.model);
  out.set_namespace_id(description.namespace_id);
  out.set_fabric(description.fabric);
  for (const PortSample& port : device.ports) PutPort(port, *out.add_ports());
  PutTraffic(device.counters, *out.mutable_traffic());
  out.set_qp_count(device.qp_count);
  out.set_cq_count(device.cq_count);
  out.set_mr_count(device.mr_count);
  for (const QpSample& qp : device.qps) PutQp(qp, *out.add_qps());
  for (const CqSample& cq : device.cqs) PutCq(cq, *out.add_cqs());
}

}  // namespace

absl::Status GetStatistics(const Inventory& inventory, const ClientRegistry& clients,
                           const v1::GetStatisticsRequest& request, v1::Statistics& response) {
  SurveyScope scope{.choice = SurveyScope::Choice::kLatelyActive};
  if (request.has_limit()) scope.limit = request.limit();
  if (request.has_qp()) scope.only_qp = request.qp();
  VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory.Select(request.device()));
  VRNIC_ASSIGN_OR_RETURN(const std::vector<DeviceSample> samples, TakeSurvey(devices, scope));
  response.set_time_seconds(std::chrono::duration<double>(Clock::now().time_since_epoch()).count());
  for (const DeviceSample& sample : samples) PutDevice(sample, *response.add_devices());
  for (const auto& client : clients.All()) {
    (*response.mutable_client_names())[client->identity().id] = client->identity().name;
  }
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
