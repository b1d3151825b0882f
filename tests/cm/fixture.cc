#include "tests/cm/fixture.h"

#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>

#include <csignal>
#include <fstream>
#include <system_error>

namespace vrnic::test {
namespace {

void Must(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

ibv_wc NextCompletion(ibv_cq* cq) {
  ibv_wc completion{};
  for (int waited = 0; ibv_poll_cq(cq, 1, &completion) == 0; ++waited) {
    Must(waited < kPatienceMs, "waiting for a completion");
    usleep(1000);
  }
  EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
  return completion;
}

// Whether the file comes to hold that word in that place, counted from 0.
bool SoonSays(const std::string& path, int place, const std::string& word) {
  for (int waited = 0; waited < kPatienceMs; ++waited, usleep(1000)) {
    std::ifstream file(path);
    std::string found;
    for (int i = 0; i <= place; ++i) file >> found;
    if (found == word) return true;
  }
  return false;
}

}  // namespace

bool SoonWaitsIn(const std::atomic<pid_t>& thread, int system_call) {
  while (thread == 0) usleep(1000);
  return SoonSays("/proc/self/task/" + std::to_string(thread) + "/syscall", 0,
                  std::to_string(system_call));
}

bool StopProcess(pid_t pid) {
  return kill(pid, SIGSTOP) == 0 && SoonSays("/proc/" + std::to_string(pid) + "/stat", 2, "T");
}

Address::Address(const std::string& host, uint16_t port) {
  auto& ipv4 = reinterpret_cast<sockaddr_in&>(storage_);
  auto& ipv6 = reinterpret_cast<sockaddr_in6&>(storage_);
  const bool is_ipv4 = inet_pton(AF_INET, host.c_str(), &ipv4.sin_addr) == 1;
  Must(is_ipv4 || inet_pton(AF_INET6, host.c_str(), &ipv6.sin6_addr) == 1, "parsing an address");
  storage_.ss_family = is_ipv4 ? AF_INET : AF_INET6;
  ipv4.sin_port = htons(port);
}

std::string HostOf(const sockaddr* address) {
  char text[INET6_ADDRSTRLEN] = "";
  const void* bytes = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  if (address->sa_family == AF_INET6) {
    bytes = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  }
  inet_ntop(address->sa_family, bytes, text, sizeof text);
  return text;
}

Channel::Channel() : channel_(rdma_create_event_channel(), rdma_destroy_event_channel) {
  Must(channel_ != nullptr, "rdma_create_event_channel");
}

bool Channel::Readable(int patience_ms) const {
  pollfd request{fd(), POLLIN};
  return poll(&request, 1, patience_ms) == 1;
}

Event Channel::Next() const {
  rdma_cm_event* event = nullptr;
  Must(Readable(kPatienceMs) && rdma_get_cm_event(get(), &event) == 0, "waiting for an event");
  // Both kinds of parameters start with the private data.
  const rdma_conn_param& parameters = event->param.conn;
  Event copy{*event};
  if (parameters.private_data_len != 0) {
    copy.private_data.assign(static_cast<const char*>(parameters.private_data),
                             parameters.private_data_len);
  }
  rdma_ack_cm_event(event);
  return copy;
}

Id::Id(const Channel& channel, rdma_port_space space) {
  Must(rdma_create_id(channel.get(), &id_, nullptr, space) == 0, "rdma_create_id");
}

Id::Id(const Event& request) : id_(request.id) {
  Must(request.event == RDMA_CM_EVENT_CONNECT_REQUEST, rdma_event_str(request.event));
}

Id::~Id() {
  if (id_->qp != nullptr) rdma_destroy_qp(id_);
  if (region_ != nullptr) rdma_dereg_mr(region_);
  EXPECT_EQ(rdma_destroy_id(id_), 0);
}

int Id::Bind(const std::string& host, uint16_t port) const {
  return ErrnoOf(rdma_bind_addr(id_, Address(host, port).get()));
}

int Id::Resolve(const std::string& host, uint16_t port, const char* source) const {
  return ErrnoOf(rdma_resolve_addr(id_, source != nullptr ? Address(source).get() : nullptr,
                                   Address(host, port).get(), kPatienceMs));
}

void Id::Listen(const std::string& host, int backlog) const {
  Must(Bind(host) == 0 && rdma_listen(id_, backlog) == 0, "listening");
}

void Id::Prepare(const Channel& channel, const std::string& host, uint16_t port,
                 const char* source) {
  Must(Resolve(host, port, source) == 0 && channel.Next().event == RDMA_CM_EVENT_ADDR_RESOLVED,
       "resolving the address");
  Must(rdma_resolve_route(id_, kPatienceMs) == 0 &&
           channel.Next().event == RDMA_CM_EVENT_ROUTE_RESOLVED,
       "resolving the route");
  MakeQp();
}

void Id::MakeQp() {
  ibv_qp_init_attr attributes{.cap = {4, 4, 1, 1, 64}, .qp_type = id_->qp_type, .sq_sig_all = 1};
  Must(rdma_create_qp(id_, nullptr, &attributes) == 0, "rdma_create_qp");
  buffer_ = std::make_unique<char[]>(kBufferBytes);
  region_ = rdma_reg_msgs(id_, buffer_.get(), kBufferBytes);
  Must(
      region_ != nullptr && rdma_post_recv(id_, nullptr, buffer_.get(), kBufferBytes, region_) == 0,
      "posting a receive");
}

void Id::Send(const std::string& text) const {
  Must(rdma_post_send(id_, nullptr, const_cast<char*>(text.data()), text.size(), nullptr,
                      IBV_SEND_INLINE) == 0,
       "rdma_post_send");
  NextCompletion(id_->send_cq);
}

void Id::SendTo(const rdma_ud_param& peer, const std::string& text) const {
  ibv_ah_attr address = peer.ah_attr;
  const std::unique_ptr<ibv_ah, int (*)(ibv_ah*)> handle(ibv_create_ah(id_->pd, &address),
                                                         ibv_destroy_ah);
  Must(handle != nullptr &&
           rdma_post_ud_send(id_, nullptr, const_cast<char*>(text.data()), text.size(), nullptr,
                             IBV_SEND_INLINE, handle.get(), peer.qp_num) == 0,
       "sending a datagram");
  NextCompletion(id_->send_cq);
}

std::string Id::Receive() const {
  const std::string bytes(buffer_.get(), NextCompletion(id_->recv_cq).byte_len);
  return bytes.substr(id_->qp_type == IBV_QPT_UD ? sizeof(ibv_grh) : 0);
}

ibv_qp_attr Id::QueryQp() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  Must(ibv_query_qp(id_->qp, &attributes, IBV_QP_STATE | IBV_QP_AV, &initial) == 0, "ibv_query_qp");
  return attributes;
}

rdma_conn_param Parameters(std::string_view private_data) {
  return {.private_data = private_data.data(),
          .private_data_len = static_cast<uint8_t>(private_data.size()),
          .retry_count = 7,
          .rnr_retry_count = 7};
}

std::string Padded(std::string text, size_t size) {
  text.resize(size);
  return text;
}

Pair::Pair(const std::string& listen_on, rdma_port_space space)
    : listener(server_channel, space), client(client_channel, space) {
  listener.Listen(listen_on);
}

Event Pair::Request(const std::string& host, const char* source, rdma_conn_param parameters) {
  client.Prepare(client_channel, host, listener.port(), source);
  Must(rdma_connect(client.get(), &parameters) == 0, "rdma_connect");
  Event request = server_channel.Next();
  server = std::make_unique<Id>(request);
  server->MakeQp();
  return request;
}

void Pair::Establish(rdma_conn_param parameters) {
  Must(rdma_accept(server->get(), &parameters) == 0, "rdma_accept");
  reply = client_channel.Next();
  EXPECT_THAT(reply, IsEvent(RDMA_CM_EVENT_ESTABLISHED));
  if (client->qp_type == IBV_QPT_UD) return;
  EXPECT_THAT(server_channel.Next(), IsEvent(RDMA_CM_EVENT_ESTABLISHED));
}

}  // namespace vrnic::test
