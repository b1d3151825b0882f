#include "daemon/control/admin_records.h"

#include <algorithm>

#include "daemon/control/cm_conversions.h"
#include "daemon/control/conversions.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/memory_region.h"
#include "proto/vrnic/v1/enums.h"

namespace vrnic::daemon {
namespace {

v1::Owner OwnerOf(const Object& object) {
  const DeviceDescription& device = object.context().device().description();
  v1::Owner owner;
  owner.set_device_id(device.id);
  owner.set_device(device.name);
  owner.set_client(object.context().client());
  return owner;
}

template <typename Cause, size_t kCount>
void ListCauses(const std::array<Counter, kCount>& counters,
                google::protobuf::Map<std::string, uint64_t>& into) {
  for (size_t i = 0; i < kCount; ++i) {
    const uint64_t count = counters[i].value();
    if (count != 0) into[std::string(RuleFor(static_cast<Cause>(i)).name)] = count;
  }
}

}  // namespace

v1::DeviceStatus StatusRecord(const Device& device) {
  v1::DeviceStatus status;
  *status.mutable_device() = ToMessage(device);
  const auto list = [&](const auto& fields) {
    for (const auto& field : fields) {
      (*status.mutable_counters())[std::string(field.name)] =
          (device.counters().*field.counter).value();
    }
  };
  list(kCounterFields);
  list(kQueueCounterFields);
  ListCauses<Fault>(device.counters().faults, *status.mutable_errors());
  ListCauses<Drop>(device.counters().drops, *status.mutable_drops());
  return status;
}

v1::Qp QpRecord(const QueuePair& qp) {
  v1::Qp out;
  *out.mutable_owner() = OwnerOf(qp);
  out.set_number(static_cast<uint32_t>(qp.number()));
  out.set_type(v1::ToProto(qp.type()));
  out.set_state(v1::ToProto(qp.state()));
  if (const AddressVector& peer = qp.attributes().address; peer.port != 0) {
    out.set_peer_address(peer.global ? peer.destination.ToString()
                                     : "lid " + std::to_string(peer.lid));
    out.set_peer_qp(static_cast<uint32_t>(qp.attributes().destination_qp));
  }
  if (const IwarpStatus* iwarp = qp.transport().iwarp_status()) {
    *out.mutable_iwarp() = ToMessage(*iwarp);
    out.set_peer_address(iwarp->terms.remote_address.ToString());
  }
  out.set_send_cq(qp.send_cq().number());
  out.set_receive_cq(qp.receive_cq().number());
  *out.mutable_capacity() = ToMessage(qp.capacity());
  out.set_last_error(std::string(qp.last_error()));
  out.set_paused(qp.paused());
  return out;
}

void Describe(Device& device, v1::ListDevicesResponse& response) {
  *response.add_devices() = StatusRecord(device);
}

void Describe(Device& device, v1::ListQpsResponse& response) {
  for (const auto& [number, qp] : device.qps()) *response.add_qps() = QpRecord(*qp);
}

void Describe(Device& device, v1::ListCqsResponse& response) {
  for (const auto& [number, cq] : device.cqs()) {
    v1::Cq& out = *response.add_cqs();
    *out.mutable_owner() = OwnerOf(*cq);
    out.set_number(number);
    out.set_capacity(cq->capacity());
    out.set_occupancy(std::min(cq->occupancy(), cq->capacity()));
    out.set_completions(cq->produced());
    out.set_overrun(cq->overrun());
  }
}

void Describe(Device& device, v1::ListMrsResponse& response) {
  for (const auto& [index, grant] : device.keys()) {
    if (grant->owner->kind() != MemoryRegion::kKind) continue;
    v1::Mr& out = *response.add_mrs();
    *out.mutable_owner() = OwnerOf(*grant->owner);
    out.set_key(static_cast<uint32_t>(grant->key));
    out.set_valid(grant->region != nullptr);
    if (!out.valid()) continue;
    out.set_address(static_cast<uint64_t>(grant->region->start()));
    out.set_length(grant->length);
    *out.mutable_access() = v1::ToProto(grant->access);
    out.set_shared_bytes(grant->region->shared_bytes());
  }
}

}  // namespace vrnic::daemon
