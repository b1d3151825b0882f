#include "daemon/control/iwarp_lines.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/fabric/local_stream.h"
#include "daemon/fabric/tcp_stream.h"
#include "daemon/lab/device_faults.h"
#include "daemon/transport/iwarp/endpoint.h"
#include "daemon/verbs/context.h"

namespace vrnic::daemon {
namespace {

// Needs the shard held.
absl::StatusOr<QueuePair*> FindIdleQp(Device& device, IwarpHost::QpName name) {
  const auto number = static_cast<uint32_t>(name.number);
  QueuePair* qp = device.qps().Find(number);
  if (qp == nullptr || qp->context().client() != name.client) {
    return Error(EINVAL, "this client has no QP %#x on %s", number, device.name());
  }
  if (qp->state() > QpState::kRtr) {
    return Error(EINVAL, "QP %#x is in %s, and only one in Idle or RTR can be connected", number,
                 std::string(IwarpNameOf(qp->state())));
  }
  return qp;
}

absl::StatusOr<TcpSocket> SocketFor(const Network& network, const SocketAddress& address,
                                    CmCaller& caller) {
  if (network.is_own()) return TcpSocket::Open(NeedsIpv6(address));
  ipc::UniqueFd& lent = NeedsIpv6(address) ? caller.tcp_ipv6 : caller.tcp_ipv4;
  if (lent.valid()) return TcpSocket::Borrow(std::move(lent));
  return Error(ENOTSOCK, "vrnicd needs a TCP socket of this network namespace");
}

void WarnOfCongestion(const HostedDevice& device) {
  static std::once_flag once;
  std::call_once(once, [&device] {
    spdlog::warn(
        "{}: TCP keeps its default congestion control; see "
        "net.ipv4.tcp_allowed_congestion_control",
        device.description().name);
  });
}

StreamSite SiteOf(Shard& shard) { return {&shard, &shard.copies().buffers()}; }

}  // namespace

IwarpLines::IwarpLines(Engine& engine, Inventory& inventory, Topology& topology)
    : engine_(engine),
      inventory_(inventory),
      topology_(topology),
      cm_(*this),
      sockets_(*this),
      endings_(std::make_shared<Endings>()) {
  endings_->bell.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void IwarpLines::Await() const {
  pollfd watched[] = {{sockets_.descriptor(), POLLIN}, {endings_->bell.get(), POLLIN}};
  poll(watched, std::size(watched), -1);
  eventfd_t rings = 0;
  if (watched[1].revents != 0) eventfd_read(endings_->bell.get(), &rings);
}

void IwarpLines::Interrupt() const { eventfd_write(endings_->bell.get(), 1); }

void IwarpLines::Poll() {
  std::vector<std::pair<ConnectionId, int>> ended;
  {
    const std::lock_guard lock(endings_->mutex);
    ended.swap(endings_->waiting);
  }
  for (const auto& [id, error] : ended) cm_.OnEnd(id, error);
  sockets_.Poll();
}

void IwarpLines::Deliver() {
  if (!stopped_.empty() && Clock::now() >= retry_at_) {
    deliveries_.insert(deliveries_.begin(), stopped_.begin(), stopped_.end());
    stopped_.clear();
    retry_at_ = kNever;
  }
  while (!deliveries_.empty()) {
    const Delivery delivery = std::move(deliveries_.front());
    deliveries_.pop_front();
    const auto line = lines_.find(delivery.to);
    // Once a QP has the line, its stream tells it of the end.
    if (line == lines_.end() || line->second.connected != nullptr) continue;
    if (delivery.frame) {
      OnFrame(delivery.to, *delivery.frame);
    } else {
      cm_.OnEnd(delivery.to, delivery.error);
    }
  }
}

absl::StatusOr<Card> IwarpLines::CardAt(const LocalAddress& at) {
  VRNIC_ASSIGN_OR_RETURN(const auto device, DeviceAt(at));
  return device->description().card;
}

void IwarpLines::Count(const LocalAddress& at, Drop drop) {
  const absl::StatusOr<std::shared_ptr<HostedDevice>> device = DeviceAt(at);
  if (!device.ok()) return;
  const Shard::Hold hold((*device)->shard());
  (*device)->device().Count(drop, 1);
}

absl::Status IwarpLines::Listen(const IwarpListener& listening, CmCaller& caller) {
  const Devices devices = inventory_.DevicesOf(listening.namespace_id);
  const auto iwarp = std::ranges::find(
      devices, Protocol::kIwarp, [](const auto& device) { return device->description().protocol; });
  if (iwarp == devices.end()) return absl::OkStatus();
  if (const Network* network = (*iwarp)->network()) {
    VRNIC_ASSIGN_OR_RETURN(TcpSocket socket, SocketFor(*network, listening.address, caller));
    VRNIC_RETURN_IF_ERROR(
        socket.Listen(listening.address, listening.own_family_only, listening.traffic_class));
    VRNIC_RETURN_IF_ERROR(
        sockets_.AddListener(listening.handle, listening.namespace_id, std::move(socket)));
  }
  listeners_[listening.handle] = listening;
  return absl::OkStatus();
}

void IwarpLines::StopListening(uint32_t handle) {
  listeners_.erase(handle);
  sockets_.RemoveListener(handle);
}

absl::Status IwarpLines::Dial(ConnectionId id, const ConnectionRequest& request, QpName qp,
                              const MpaFrame& frame) {
  VRNIC_ASSIGN_OR_RETURN(const auto device, DeviceAt(request.route.local));
  Congestion congestion{};
  {
    const Shard::Hold hold(device->shard());
    VRNIC_ASSIGN_OR_RETURN(const QueuePair* idle, FindIdleQp(device->device(), qp));
    if (!device->device().port(request.route.local.port).active()) {
      return Error(ENETDOWN, "the port of %s is down", device->description().name);
    }
    congestion = idle->congestion();
  }
  Line& line = lines_[id] = {device, request.route.local.port, request.remote.address};

  const std::optional<Location> there =
      engine_.directory().Find(device->description(), request.route.remote);
  if (there && Listens(there->namespace_id, request.remote)) {
    line.peer = OnCall(there->namespace_id, request.remote, request.local);
  }
  Tap(line, /*initiator=*/true, request.local, request.remote);
  if (line.peer) {
    lines_.at(*line.peer).peer = id;
    lines_.at(*line.peer).tap.reset();
    Send(id, frame);
    return absl::OkStatus();
  }
  // On the wire, some other program may listen on an address that is also a device's.
  if (device->network() == nullptr) {
    deliveries_.push_back({.to = id, .error = ECONNREFUSED});
    return absl::OkStatus();
  }
  VRNIC_ASSIGN_OR_RETURN(TcpSocket socket,
                         SocketFor(*device->network(), request.remote, *request.parameters.caller));
  socket.SetCongestion(congestion);
  VRNIC_RETURN_IF_ERROR(socket.Connect(request.local, request.remote, request.route.traffic_class));
  Show(line, frame);
  return sockets_.AddDialled(id, std::move(socket), frame);
}

void IwarpLines::Send(ConnectionId id, const MpaFrame& frame) {
  Show(lines_.at(id), frame);
  const std::optional<ConnectionId> peer = lines_.at(id).peer;
  if (!peer) return sockets_.Send(id, frame);
  deliveries_.push_back({*peer, frame});
}

absl::Status IwarpLines::Establish(ConnectionId id, QpName name, const StreamTerms& terms,
                                   const MpaFrame* last_frame, Fault fault) {
  Line& line = lines_.at(id);
  const Shard::Hold hold(line.device->shard());
  VRNIC_ASSIGN_OR_RETURN(QueuePair * qp, FindIdleQp(line.device->device(), name));
  VRNIC_ASSIGN_OR_RETURN(auto stream, MakeStream(id, *qp, terms, last_frame));
  if (last_frame != nullptr) Show(line, *last_frame);
  stream = StreamTap::Attach(std::move(line.tap), *qp, terms, std::move(stream));
  line.qp = name.number;
  line.connected = std::make_shared<bool>(true);
  static_cast<IwarpEndpoint&>(qp->transport())
      .Begin(std::move(stream), terms, fault,
             [id, connected = line.connected, endings = endings_](int error) {
               *connected = false;
               const std::lock_guard lock(endings->mutex);
               endings->waiting.emplace_back(id, error);
               eventfd_write(endings->bell.get(), 1);
             });
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Stream>> IwarpLines::MakeStream(ConnectionId id, const QueuePair& qp,
                                                               const StreamTerms& terms,
                                                               const MpaFrame* last_frame) {
  Line& line = lines_.at(id);
  Shard& shard = line.device->shard();
  if (!line.peer) {
    TcpSocket socket = sockets_.Take(id);
    if (!socket.SetCongestion(qp.congestion())) WarnOfCongestion(*line.device);
    return MakeTcpStream(std::move(socket), terms,
                         last_frame != nullptr ? last_frame->Encode() : "", shard.scheduler(),
                         shard);
  }
  if (terms.initiator) return std::move(line.stream);
  if (!lines_.contains(*line.peer)) return Error(ECONNRESET, "the peer has gone");
  Line& peer = lines_.at(*line.peer);
  VRNIC_ASSIGN_OR_RETURN(auto ends, MakeLocalStream({SiteOf(shard), SiteOf(peer.device->shard())}));
  peer.stream = std::move(ends[1]);
  Send(id, *last_frame);
  return std::move(ends[0]);
}

void IwarpLines::Close(ConnectionId id) {
  const Line& line = lines_.at(id);
  const Shard::Hold hold(line.device->shard());
  Leave(line, QpState::kSqd);
}

void IwarpLines::HangUp(ConnectionId id) {
  sockets_.Take(id);
  const auto taken = lines_.extract(id);
  if (!taken) return;
  Line& line = taken.mapped();
  if (line.peer) deliveries_.push_back({.to = *line.peer, .error = ECONNRESET});
  const Shard::Hold hold(line.device->shard());
  line.stream.reset();
  Leave(line, QpState::kError);
}

// A QP that has left RTS ends its connection by itself.
void IwarpLines::Leave(const Line& line, QpState state) {
  if (line.connected == nullptr || !*line.connected) return;
  QueuePair& qp = *line.device->device().qps().Find(static_cast<uint32_t>(line.qp));
  if (qp.state() == QpState::kRts) qp.Modify({.state = state}).IgnoreError();
}

std::optional<ConnectionId> IwarpLines::OnCall(uint64_t namespace_id, const SocketAddress& local,
                                               const SocketAddress& remote) {
  const std::optional<LocalAddress> at =
      FindOwner(topology_.AddressesOf(namespace_id), local.address);
  if (!at || at->protocol != Protocol::kIwarp) return std::nullopt;
  const absl::StatusOr<std::shared_ptr<HostedDevice>> device = DeviceAt(*at);
  if (!device.ok()) return std::nullopt;
  {
    const Shard::Hold hold((*device)->shard());
    if (!(*device)->device().port(at->port).active()) {
      (*device)->device().Count(Drop::kPortDown, 1);
      return std::nullopt;
    }
  }
  const ConnectionId id = cm_.OnCall(*at, local, remote);
  Tap(lines_[id] = {*device, at->port, remote.address}, /*initiator=*/false, local, remote);
  return id;
}

void IwarpLines::OnFrame(ConnectionId id, const MpaFrame& frame) {
  if (const auto found = lines_.find(id); found != lines_.end()) {
    const Line& line = found->second;
    const auto peer = line.peer ? lines_.find(*line.peer) : lines_.end();
    if (IsPartitioned(line) || (peer != lines_.end() && IsPartitioned(peer->second))) {
      stopped_.push_back({id, frame});
      retry_at_ = std::min(retry_at_, Clock::now() + FaultyStream::kRetransmissionTimeout);
      return;
    }
    Show(line, frame);
  }
  cm_.OnFrame(id, frame);
}

bool IwarpLines::IsPartitioned(const Line& line) {
  const Shard::Hold hold(line.device->shard());
  return line.device->device().injector() != nullptr &&
         line.device->faults().StopsFrame(line.port, line.remote);
}

void IwarpLines::Tap(Line& line, bool initiator, const SocketAddress& local,
                     const SocketAddress& remote) {
  const uint32_t peer_device = line.peer ? lines_.at(*line.peer).device->description().id : 0;
  line.tap = std::make_unique<StreamTap>(
      engine_.observatory().capturer(),
      StreamTap::Ends{line.device->description().id, peer_device, initiator, local.address,
                      remote.address, local.port, remote.port});
}

void IwarpLines::Show(const Line& line, const MpaFrame& frame) {
  if (line.tap != nullptr) line.tap->OnFrame(frame);
}

absl::StatusOr<std::shared_ptr<HostedDevice>> IwarpLines::DeviceAt(const LocalAddress& at) const {
  for (const auto& device : inventory_.DevicesOf(at.namespace_id)) {
    if (device->description().id == at.device) return device;
  }
  return Error(ENODEV, "the device has gone");
}

bool IwarpLines::Listens(uint64_t namespace_id, const SocketAddress& address) const {
  return std::ranges::any_of(listeners_, [&](const auto& listener) {
    const SocketAddress& own = listener.second.address;
    return listener.second.namespace_id == namespace_id && own.port == address.port &&
           (own.IsWildcard() || own.address == address.address);
  });
}

}  // namespace vrnic::daemon
