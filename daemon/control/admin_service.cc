#include <algorithm>

#include "daemon/control/conversions.h"
#include "daemon/control/services.h"
#include "daemon/verbs/memory_region.h"
#include "daemon/verbs/queue_pair.h"
#include "proto/vrnic/v1/enums.h"
#include "vrnic/v1/admin.grpc.pb.h"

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

void Describe(Device& device, v1::ListDevicesResponse& response) {
  v1::DeviceStatus& status = *response.add_devices();
  *status.mutable_device() = ToMessage(device);
  for (const CounterField& field : kCounterFields) {
    (*status.mutable_counters())[std::string(field.name)] =
        (device.counters().*field.counter).value();
  }
  ListCauses<Fault>(device.counters().faults, *status.mutable_errors());
  ListCauses<Drop>(device.counters().drops, *status.mutable_drops());
}

void Describe(Device& device, v1::ListQpsResponse& response) {
  for (const auto& [number, qp] : device.qps()) {
    v1::Qp& out = *response.add_qps();
    *out.mutable_owner() = OwnerOf(*qp);
    out.set_number(number);
    out.set_type(v1::ToProto(qp->type()));
    out.set_state(v1::ToProto(qp->state()));
    if (const AddressVector& peer = qp->attributes().address; peer.port != 0) {
      out.set_peer_address(peer.global ? peer.destination.ToString()
                                       : "lid " + std::to_string(peer.lid));
      out.set_peer_qp(static_cast<uint32_t>(qp->attributes().destination_qp));
    }
    out.set_send_cq(qp->send_cq().number());
    out.set_receive_cq(qp->receive_cq().number());
    *out.mutable_capacity() = ToMessage(qp->capacity());
    out.set_last_error(std::string(qp->last_error()));
  }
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
    out.set_address(static_cast<uint64_t>(grant->region->start()));
    out.set_length(grant->length);
    *out.mutable_access() = v1::ToProto(grant->access);
    out.set_shared_bytes(grant->region->shared_bytes());
  }
}

template <typename Row>
void SortRows(google::protobuf::RepeatedPtrField<Row>& rows, uint32_t (Row::*number)() const) {
  std::sort(rows.pointer_begin(), rows.pointer_end(), [number](const Row* a, const Row* b) {
    return std::pair(a->owner().device_id(), (a->*number)()) <
           std::pair(b->owner().device_id(), (b->*number)());
  });
}

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Inventory& inventory, ClientRegistry& clients, std::string http_address)
      : inventory_(inventory), clients_(clients), http_address_(std::move(http_address)) {}

  grpc::Status GetServer(grpc::ServerContext* /*call*/, const v1::GetServerRequest* /*request*/,
                         v1::Server* response) override {
    response->set_version(VRNIC_VERSION);
    response->set_pid(getpid());
    response->set_http_address(http_address_);
    response->set_wire(inventory_.wire());
    response->set_shards(inventory_.shards());
    for (const DeviceSpec& spec : inventory_.specs()) response->add_models(spec.text);
    return grpc::Status::OK;
  }

  grpc::Status ListDevices(grpc::ServerContext* call, const v1::ListRequest* request,
                           v1::ListDevicesResponse* response) override {
    return Finish(*call, List(*request, *response));
  }

  grpc::Status ListClients(grpc::ServerContext* /*call*/, const v1::ListClientsRequest* /*request*/,
                           v1::ListClientsResponse* response) override {
    for (const auto& client : clients_.All()) {
      const ClientIdentity& identity = client->identity();
      v1::Client& out = *response->add_clients();
      out.set_id(identity.id);
      out.set_name(identity.name);
      out.set_pid(identity.pid);
      out.set_uid(identity.uid);
      out.set_namespace_id(identity.namespace_id);
      out.set_contexts(client->context_count());
      for (const SocketAddress& address : client->cm_channels().Listeners()) {
        out.add_listeners(address.ToString());
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status ListQps(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListQpsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_qps(), &v1::Qp::number);
    return Finish(*call, status);
  }

  grpc::Status ListCqs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListCqsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_cqs(), &v1::Cq::number);
    return Finish(*call, status);
  }

  grpc::Status ListMrs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListMrsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_mrs(), &v1::Mr::key);
    return Finish(*call, status);
  }

  grpc::Status SetPortState(grpc::ServerContext* call, const v1::SetPortStateRequest* request,
                            v1::Port* response) override {
    return Finish(*call, SetPort(*request, *response));
  }

 private:
  template <typename Response>
  absl::Status List(const v1::ListRequest& request, Response& response) {
    VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory_.Select(request.device()));
    for (const auto& device : devices) {
      const Shard::Hold hold(device->shard());
      Describe(device->device(), response);
    }
    return absl::OkStatus();
  }

  absl::Status SetPort(const v1::SetPortStateRequest& request, v1::Port& response) {
    VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory_.Select(request.device()));
    if (request.device().empty() || devices.size() != 1) {
      return Error(EINVAL, "'%s' does not name exactly one device; give its id", request.device());
    }
    const Shard::Hold hold(devices.front()->shard());
    Device& device = devices.front()->device();
    VRNIC_ASSIGN_OR_RETURN(Port * port, device.FindPort(request.port()));
    device.SetPortActive(*port, request.active());
    response = ToMessage(device, *port);
    return absl::OkStatus();
  }

  Inventory& inventory_;
  ClientRegistry& clients_;
  std::string http_address_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Inventory& inventory, ClientRegistry& clients,
                                                std::string http_address) {
  return std::make_unique<AdminService>(inventory, clients, std::move(http_address));
}

}  // namespace vrnic::daemon
