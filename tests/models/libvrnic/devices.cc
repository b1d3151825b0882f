// Devices, ports and asynchronous events.
#include <endian.h>

#include <bit>
#include <deque>

#include "tests/models/libvrnic/objects.h"
#include "tests/verbs/fixture/library.h"
#include "tests/verbs/fixture/owned.h"

namespace vrnic::adapter {
namespace {

// The process's one attachment, made when it first looks for devices.
struct Host {
  Host() : client(Client::Connect().value()) {
    for (const v1::Device& found : std::vector(client.ListDevices().value())) {
      ibv_device& device = devices.emplace_back();
      found.name().copy(device.name, sizeof device.name - 1);
      const bool iwarp = found.protocol() == v1::PROTOCOL_IWARP;
      device.transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
      list.push_back(&device);
    }
  }

  Client client;
  std::deque<ibv_device> devices;
  std::vector<ibv_device*> list;
};

Host& TheHost() {
  static Host host;
  return host;
}

int QueryDevice(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                ibv_device_attr_ex* attributes, size_t /*size*/) {
  const v1::Device& device = Unwrap(context).real.device();
  const v1::Limits& limits = device.limits();
  *attributes = {};
  ibv_device_attr& to = attributes->orig_attr;
  to.max_qp = limits.max_qp();
  to.max_qp_wr = limits.max_qp_wr();
  to.max_sge = limits.max_recv_sge();
  to.max_cq = limits.max_cq();
  to.max_cqe = limits.max_cqe();
  to.max_mr = limits.max_mr();
  to.max_pd = limits.max_pd();
  to.max_qp_rd_atom = limits.max_qp_rd_atom();
  to.max_qp_init_rd_atom = limits.max_qp_init_rd_atom();
  to.max_srq_wr = limits.max_srq_wr();
  to.max_srq_sge = limits.max_srq_sge();
  to.max_pkeys = device.ports(0).pkeys_size();
  to.phys_port_cnt = device.ports_size();
  attributes->cq_mod_caps.max_cq_count = limits.max_cq_moderation_count();
  attributes->cq_mod_caps.max_cq_period = limits.max_cq_moderation_period();
  return 0;
}

int QueryPort(ibv_context* context, uint8_t number, ibv_port_attr* to, size_t /*size*/) {
  const Context& real = Unwrap(context).real;
  const absl::StatusOr<v1::Port> port = real.QueryPort(number);
  if (!port.ok()) return Outcome(port.status());
  to->state = port->active() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  to->max_mtu = static_cast<ibv_mtu>(std::bit_width(port->max_mtu() / 256));
  to->active_mtu = static_cast<ibv_mtu>(std::bit_width(port->active_mtu() / 256));
  to->gid_tbl_len = real.device().limits().gid_table_length();
  to->max_msg_sz = real.device().limits().max_message_bytes();
  to->bad_pkey_cntr = port->pkey_violations();
  to->qkey_viol_cntr = port->qkey_violations();
  to->pkey_tbl_len = port->pkeys_size();
  to->lid = port->lid();
  to->link_layer = port->link_layer() == v1::LINK_LAYER_ETHERNET ? IBV_LINK_LAYER_ETHERNET
                                                                 : IBV_LINK_LAYER_INFINIBAND;
  return 0;
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  *count = static_cast<int>(TheHost().list.size());
  return TheHost().list.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

ibv_context* ibv_open_device(ibv_device* device) {
  const absl::StatusOr<Context> real = Context::Open(TheHost().client, device->name);
  if (Outcome(real.status()) != 0) return nullptr;
  auto open = std::make_unique<OpenContext>(OpenContext{{}, *real});
  open->sz = sizeof(verbs_context);
  open->query_device_ex = QueryDevice;
  open->query_port = QueryPort;
  open->context.device = device;
  open->context.async_fd = real->event_fd();
  open->context.num_comp_vectors = real->device().limits().completion_vectors();
  open->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  AddMemoryOperations(*open);
  AddQueueOperations(*open);
  AddWorkOperations(*open);
  return &open.release()->context;
}

int ibv_close_device(ibv_context* context) {
  std::default_delete<OpenContext>()(&Unwrap(context));
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t /*flags*/, size_t /*size*/) {
  const absl::StatusOr<v1::Gid> gid = Unwrap(context).real.QueryGid(port, index);
  if (!gid.ok()) return Outcome(gid.status());
  const bool version2 = gid->type() == v1::GID_TYPE_ROCE_V2;
  *entry = {{}, index, port, version2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1};
  std::ranges::copy(BytesOf(*gid), entry->gid.raw);
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room,
                             uint32_t /*flags*/, size_t /*size*/) {
  size_t count = 0;
  while (count < room && ibv_query_gid_ex(context, 1, count, &entries[count], 0) == 0) ++count;
  return static_cast<ssize_t>(count);
}

int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
  ibv_gid_entry entry = {};
  const int error = ibv_query_gid_ex(context, port, index, &entry, 0);
  *gid = entry.gid;
  return error;
}

int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* pkey) {
  const absl::StatusOr<uint16_t> found = Unwrap(context).real.QueryPkey(port, index);
  *pkey = htobe16(found.value_or(0));
  return Outcome(found.status());
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port, __be16 wanted) {
  __be16 pkey = 0;
  for (int index = 0; ibv_query_pkey(context, port, index, &pkey) == 0; ++index) {
    if (pkey == wanted) return index;
  }
  return -1;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* to) {
  const absl::StatusOr<AsyncEvent> event = Unwrap(context).real.WaitForEvent(absl::ZeroDuration());
  if (Outcome(event.status()) != 0) return -1;
  to->event_type = static_cast<ibv_event_type>(event->type);
  to->element.qp = reinterpret_cast<ibv_qp*>(event->element);  // Or, in its low bytes, a port.
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {}

}  // extern "C"
}  // namespace vrnic::adapter

namespace vrnic::test {

const bool kThroughLibvrnic = true;

std::shared_ptr<void> ConnectOnIwarp(ibv_qp* active, ibv_qp* passive, const IwarpTerms& terms) {
  const absl::Status status =
      Connect(adapter::Real(active), adapter::Real(passive),
              {.access = static_cast<Access>(terms.access), .read_depth = terms.initiator_depth});
  Must(adapter::Outcome(status), std::string(status.message()).c_str());
  return nullptr;  // The QPs keep it.
}

}  // namespace vrnic::test
