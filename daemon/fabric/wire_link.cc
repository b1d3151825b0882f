#include "daemon/fabric/wire_link.h"

#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>

#include "daemon/wire/roce_packet.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// Small enough to stay in the core's cache, between the copy, the CRC and the kernel's copy.
constexpr size_t kStagingBytes = 160 << 10;
constexpr size_t kBatchesPerCall = 32;
// The kernel's limits on one datagram that it is to cut.
constexpr uint16_t kMostSegments = 64;
constexpr size_t kMostBatchBytes = 65'000;
constexpr Duration kPauseWhenSocketIsFull = std::chrono::microseconds(50);

template <typename Value>
void AddControl(msghdr& message, int level, int type, const Value& value) {
  char* end = static_cast<char*>(message.msg_control) + message.msg_controllen;
  const cmsghdr header{.cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
  memcpy(end, &header, sizeof header);
  memcpy(end + CMSG_LEN(0), &value, sizeof value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

bool WireLink::Batch::Takes(const Path& other, uint8_t other_class, size_t packet_bytes) const {
  return packet_bytes <= segment_bytes && bytes == size_t{packets} * segment_bytes &&
         packets < kMostSegments && bytes + packet_bytes <= kMostBatchBytes &&
         traffic_class == other_class && path.destination == other.destination &&
         path.source == other.source && path.hop_limit == other.hop_limit;
}

WireLink::WireLink(Device& device, RoceSockets& sockets)
    : Task(device.host().scheduler()), device_(device), sockets_(sockets) {}

WireLink::~WireLink() {
  Flush();
  while (!joined_.empty()) Leave(Gid(joined_.begin()->first));
}

bool WireLink::Send(const Path& path, const Burst& burst) {
  if (IsDc(burst.service)) [[unlikely]] {
    if (burst.is_request()) device_.Count(Drop::kDcOnWire, burst.packets, {&path, &burst});
    return true;
  }
  if (path.type != GidType::kRoceV2 || path.source.IsLoopback() ||
      path.source.IsIpv4() != path.destination.IsIpv4()) {
    if (!path.destination.IsMulticast())
      device_.Count(Drop::kNoRoute, burst.packets, {&path, &burst});
    return true;
  }
  const size_t most = burst.bytes() + 3 + burst.packets * kMostRoceOverhead;
  if (staged_bytes_ + most > kStagingBytes && !Flush()) return false;
  if (staged_.size() < staged_bytes_ + most) staged_.resize(std::max(most, kStagingBytes));
  for (uint32_t index = 0; index < burst.packets; ++index) Append(path, burst.Part(index, 1));
  if (device_.observer().capturing()) [[unlikely]]
    device_.observer().OnDeparture(device_, path, burst);
  Wake();
  return true;
}

// The peer's socket is taken to be like ours, with room for other QPs and the kernel's overhead.
std::optional<uint32_t> WireLink::Capacity(const Path& /*path*/) {
  return std::min(sockets_.buffer_bytes() / 4, 1U << 20);
}

void WireLink::Append(const Path& path, const Burst& packet) {
  const size_t bytes = RocePacketBytes(packet);
  const auto traffic_class = static_cast<uint8_t>((path.traffic_class & ~IPTOS_ECN_MASK) |
                                                  static_cast<uint8_t>(packet.ecn));
  if (batches_.empty() || !segmentation_works_ ||
      !batches_.back().Takes(path, traffic_class, bytes)) {
    batches_.push_back({.path = path,
                        .traffic_class = traffic_class,
                        .segment_bytes = static_cast<uint16_t>(bytes),
                        .offset = staged_bytes_});
  }
  Batch& batch = batches_.back();
  // The kernel numbers the packets of a batch from 0.
  EncodeRocePacket(packet, {path.source, path.destination}, /*ip_id=*/batch.packets++,
                   std::span(staged_).subspan(staged_bytes_, bytes));
  batch.bytes += bytes;
  staged_bytes_ += bytes;
}

void WireLink::Run() {
  if (!Flush()) WakeBy(now() + kPauseWhenSocketIsFull);
}

bool WireLink::Flush() {
  while (batches_sent_ != batches_.size()) {
    std::array<Envelope, kBatchesPerCall> envelopes;
    std::array<mmsghdr, kBatchesPerCall> messages;
    const std::span<const Batch> left = std::span(batches_).subspan(batches_sent_);
    const int socket = sockets_.For(left.front().path.destination);
    unsigned count = 0;
    for (const Batch& batch : left.first(std::min(left.size(), kBatchesPerCall))) {
      if (sockets_.For(batch.path.destination) != socket) break;
      messages[count] = {.msg_hdr = Address(batch, envelopes[count])};
      ++count;
    }
    const int sent = sendmmsg(socket, messages.data(), count, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return false;
    if (sent < 0) OnRefused(left.front(), errno);
    batches_sent_ += std::max(sent, 1);
  }
  batches_.clear();
  batches_sent_ = staged_bytes_ = 0;
  return true;
}

// As on Linux, a unicast packet has its route's hop limit and not its address's.
msghdr WireLink::Address(const Batch& batch, Envelope& envelope) const {
  const Path& path = batch.path;
  const bool multicast = path.destination.IsMulticast();
  const bool scoped = multicast || path.destination.IsLinkLocal() || path.source.IsLinkLocal();
  const uint32_t interface = scoped ? InterfaceOf(path) : 0;
  const IpSocketAddress source = IpSocketAddress::Of(path.source, 0);
  envelope = {.destination = IpSocketAddress::Of(path.destination, kRocePort, interface),
              .data = {const_cast<std::byte*>(&staged_[batch.offset]), batch.bytes}};
  msghdr message{.msg_name = &envelope.destination,
                 .msg_namelen = envelope.destination.size(),
                 .msg_iov = &envelope.data,
                 .msg_iovlen = 1,
                 .msg_control = envelope.control.data()};
  const int hops = std::max<int>(path.hop_limit, 1);
  if (source.is_ipv4()) {
    AddControl(message, SOL_IP, IP_PKTINFO,
               in_pktinfo{static_cast<int>(interface), source.ipv4.sin_addr});
    AddControl(message, SOL_IP, IP_TOS, int{batch.traffic_class});
    if (multicast) AddControl(message, SOL_IP, IP_TTL, hops);
  } else {
    AddControl(message, SOL_IPV6, IPV6_PKTINFO, in6_pktinfo{source.ipv6.sin6_addr, interface});
    AddControl(message, SOL_IPV6, IPV6_TCLASS, int{batch.traffic_class});
    if (multicast) AddControl(message, SOL_IPV6, IPV6_HOPLIMIT, hops);
  }
  if (batch.packets > 1) AddControl(message, SOL_UDP, UDP_SEGMENT, batch.segment_bytes);
  return message;
}

void WireLink::OnRefused(const Batch& batch, int error) {
  // Older kernels cut datagrams only for an interface that computes checksums.
  if (error == EIO && batch.packets > 1) segmentation_works_ = false;
  const bool too_long = error == EMSGSIZE || (error == EINVAL && batch.packets > 1);
  device_.Count(too_long ? Drop::kOverInterfaceMtu : Drop::kSendRefused, batch.packets);
}

uint32_t WireLink::InterfaceOf(const Path& path) const {
  const Port& port = device_.port(path.port);
  for (size_t index = 0; index < port.gid_limit(); ++index) {
    const GidEntry* entry = port.FindGid(index);
    if (entry != nullptr && entry->address.gid == path.source)
      return entry->address.interface_index;
  }
  return 0;
}

absl::Status WireLink::Join(const Gid& group, uint8_t port_number) {
  if (sockets_.For(group) < 0) return absl::OkStatus();
  const Port& port = device_.port(port_number);
  std::vector<uint32_t>& interfaces = joined_[group];
  for (size_t index = 0; index < port.gid_limit(); ++index) {
    const GidEntry* entry = port.FindGid(index);
    if (entry == nullptr) continue;
    const InterfaceAddress& address = entry->address;
    if (address.gid.IsIpv4() != group.IsIpv4() || address.gid.IsLoopback() ||
        address.gid == Gid::LinkLocal(port.mac()) ||
        std::ranges::find(interfaces, address.interface_index) != interfaces.end()) {
      continue;
    }
    VRNIC_RETURN_IF_ERROR(sockets_.Join(group, address.interface_index));
    interfaces.push_back(address.interface_index);
  }
  return absl::OkStatus();
}

void WireLink::Leave(const Gid& group) {
  auto membership = joined_.extract(group);
  if (!membership) return;
  for (const uint32_t interface : membership.mapped()) sockets_.Leave(group, interface);
}

}  // namespace vrnic::daemon
