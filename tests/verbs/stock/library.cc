#include "tests/verbs/fixture/library.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <stdexcept>
#include <vector>

#include "tests/verbs/fixture/owned.h"
#include "tests/verbs/fixture/waiting.h"

namespace vrnic::test {
namespace {

// The ids of one connection, which joins QPs that librdmacm did not make.
class CmIds {
 public:
  CmIds() : channel_(rdma_create_event_channel()) {
    Must(channel_ == nullptr ? -1 : 0, "rdma_create_event_channel");
  }
  CmIds(const CmIds&) = delete;
  ~CmIds() {
    for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
    rdma_destroy_event_channel(channel_);
  }

  rdma_cm_id* Add() {
    rdma_cm_id* id = nullptr;
    Must(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    return ids_.emplace_back(id);
  }

  rdma_cm_id* Await(rdma_cm_event_type wanted) {
    rdma_cm_event* event = nullptr;
    Must(ReadableWithin(channel_->fd, kPatience) ? rdma_get_cm_event(channel_, &event) : ETIMEDOUT,
         rdma_event_str(wanted));
    const rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back(copy.id);
    if (copy.event != wanted) throw std::runtime_error(rdma_event_str(copy.event));
    return copy.id;
  }

 private:
  rdma_event_channel* channel_;
  std::vector<rdma_cm_id*> ids_;
};

// Device N has 127.0.N.1.
sockaddr_in LoopbackAddressOf(const ibv_qp* qp) {
  const std::string name = ibv_get_device_name(qp->context->device);
  const uint32_t index = std::stoi(name.substr(name.rfind('_') + 1));
  return {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK | index << 8)}};
}

}  // namespace

const bool kThroughLibvrnic = false;

std::shared_ptr<void> ConnectOnIwarp(ibv_qp* active, ibv_qp* passive, const IwarpTerms& terms) {
  const auto ids = std::make_shared<CmIds>();
  sockaddr_in source = LoopbackAddressOf(active);
  sockaddr_in destination = LoopbackAddressOf(passive);
  rdma_cm_id* const listener = ids->Add();
  Must(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&destination)), "rdma_bind_addr");
  Must(rdma_listen(listener, 1), "rdma_listen");

  rdma_cm_id* const caller = ids->Add();
  Must(rdma_resolve_addr(caller, reinterpret_cast<sockaddr*>(&source),
                         rdma_get_local_addr(listener), kPatience.count()),
       "rdma_resolve_addr");
  ids->Await(RDMA_CM_EVENT_ADDR_RESOLVED);
  Must(rdma_resolve_route(caller, kPatience.count()), "rdma_resolve_route");
  ids->Await(RDMA_CM_EVENT_ROUTE_RESOLVED);

  rdma_conn_param parameters = {.responder_resources = terms.responder_resources,
                                .initiator_depth = terms.initiator_depth,
                                .qp_num = active->qp_num};
  Must(rdma_connect(caller, &parameters), "rdma_connect");
  parameters.qp_num = passive->qp_num;
  Must(rdma_accept(ids->Await(RDMA_CM_EVENT_CONNECT_REQUEST), &parameters), "rdma_accept");
  for (int side = 0; side < 2; ++side) ids->Await(RDMA_CM_EVENT_ESTABLISHED);
  return ids;
}

}  // namespace vrnic::test
