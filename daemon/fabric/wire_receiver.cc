#include "daemon/fabric/wire_receiver.h"

#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "daemon/fabric/socket_address.h"
#include "daemon/wire/roce_packet.h"

namespace vrnic::daemon {
namespace {

constexpr int kDatagramsPerTurn = 8;

template <typename Value>
Value ControlValue(cmsghdr* header) {
  Value value{};
  memcpy(&value, CMSG_DATA(header), std::min(sizeof value, header->cmsg_len - CMSG_LEN(0)));
  return value;
}

}  // namespace

WireReceiver::WireReceiver(int socket, Device& device, const Directory& directory,
                           Switchboard& switchboard, BufferPool& buffers)
    : Task(device.host().scheduler()),
      socket_(socket),
      device_(device),
      directory_(directory),
      switchboard_(switchboard),
      buffers_(buffers) {}

void WireReceiver::Run() {
  struct Slot {
    std::shared_ptr<const void> owner;
    iovec data;
    IpSocketAddress source;
    alignas(cmsghdr) std::array<char, 192> control;
  };
  std::array<Slot, kDatagramsPerTurn> slots;
  std::array<mmsghdr, kDatagramsPerTurn> messages;
  for (size_t i = 0; i < slots.size(); ++i) {
    Slot& slot = slots[i];
    std::shared_ptr<BufferPool::Buffer> buffer = buffers_.Take();
    slot.data = {buffer->data(), buffer->size()};
    slot.owner = std::move(buffer);
    messages[i].msg_hdr = {.msg_name = &slot.source,
                           .msg_namelen = sizeof slot.source,
                           .msg_iov = &slot.data,
                           .msg_iovlen = 1,
                           .msg_control = slot.control.data(),
                           .msg_controllen = slot.control.size()};
  }
  const int count = recvmmsg(socket_, messages.data(), messages.size(), MSG_DONTWAIT, nullptr);
  if (count <= 0) return;
  if (count == kDatagramsPerTurn) Wake();
  const bool backlogged = count == kDatagramsPerTurn && Backlogged();

  if (const uint64_t version = directory_.version(); version != version_) {
    version_ = version;
    owners_ = directory_.OwnersIn(device_.description().namespace_id);
    ports_.clear();
    for (const auto& [address, port] : owners_) {
      if (std::ranges::find(ports_, port) == ports_.end()) ports_.push_back(port);
    }
  }
  for (int i = 0; i < count; ++i) {
    const std::span bytes(static_cast<const std::byte*>(slots[i].data.iov_base),
                          messages[i].msg_len);
    Receive(Describe(messages[i].msg_hdr), {.bytes = bytes, .owner = &slots[i].owner}, backlogged);
  }
}

WireReceiver::Arrival WireReceiver::Describe(msghdr& message) {
  const auto& source = *static_cast<const IpSocketAddress*>(message.msg_name);
  Arrival arrival{.ends = {.source = source.gid(), .source_port = source.port()}};
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    const auto is = [header](int level, int type) {
      return header->cmsg_level == level && header->cmsg_type == type;
    };
    if (is(SOL_IP, IP_PKTINFO)) {
      arrival.ends.destination = IpSocketAddress::GidOf(ControlValue<in_pktinfo>(header).ipi_addr);
    } else if (is(SOL_IPV6, IPV6_PKTINFO)) {
      arrival.ends.destination =
          IpSocketAddress::GidOf(ControlValue<in6_pktinfo>(header).ipi6_addr);
    } else if (is(SOL_IP, IP_TOS)) {
      arrival.traffic_class = ControlValue<uint8_t>(header);
    } else if (is(SOL_IPV6, IPV6_TCLASS)) {
      arrival.traffic_class = static_cast<uint8_t>(ControlValue<int>(header));
    } else if (is(SOL_IP, IP_TTL) || is(SOL_IPV6, IPV6_HOPLIMIT)) {
      arrival.hop_limit = static_cast<uint8_t>(ControlValue<int>(header));
    } else if (is(SOL_UDP, UDP_GRO)) {
      arrival.segment_bytes = ControlValue<uint32_t>(header);
    } else if (is(SOL_SOCKET, SO_RXQ_OVFL)) {
      const auto total = ControlValue<uint32_t>(header);
      device_.Count(Drop::kSocketOverflow, total - std::exchange(overflows_, total));
    }
  }
  return arrival;
}

bool WireReceiver::Backlogged() const {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  return getsockopt(socket_, SOL_SOCKET, SO_MEMINFO, memory.data(), &size) == 0 &&
         memory[SK_MEMINFO_RMEM_ALLOC] > memory[SK_MEMINFO_RCVBUF] / 2;
}

void WireReceiver::Receive(const Arrival& arrival, const Payload& datagram, bool backlogged) {
  const UdpEnds& ends = arrival.ends;
  const bool multicast = ends.destination.IsMulticast();
  // Inside the daemon a fabric has delivered it already, or has kept it out on purpose.
  const bool echo = ends.source_port == kRocePort &&
                    (multicast ? directory_.Knows(ends.source) : owners_.contains(ends.source));
  if (echo && multicast) return;
  const auto owner = owners_.find(ends.destination);
  const bool misaddressed = echo || (!multicast && owner == owners_.end());

  auto ecn = static_cast<Ecn>(arrival.traffic_class & IPTOS_ECN_MASK);
  // The socket is the queue most likely to overflow, so it marks packets as a switch would.
  if (backlogged && ecn != Ecn::kNotCapable) ecn = Ecn::kCongested;
  const Path path{.source = ends.source,
                  .destination = ends.destination,
                  .type = GidType::kRoceV2,
                  .hop_limit = arrival.hop_limit,
                  .traffic_class = static_cast<uint8_t>(arrival.traffic_class & ~IPTOS_ECN_MASK)};
  std::span<const std::byte> left = datagram.bytes;
  const size_t step = arrival.segment_bytes != 0 ? arrival.segment_bytes : left.size();
  do {
    const std::span<const std::byte> bytes = left.first(std::min(step, left.size()));
    left = left.subspan(bytes.size());
    Burst packet;
    if (const std::optional<Drop> drop =
            misaddressed ? Drop::kMisaddressed : DecodeRocePacket(bytes, ends, packet)) {
      device_.Count(*drop, 1);
      continue;
    }
    packet.payload.owner = datagram.owner;
    packet.ecn = ecn;
    for (const Location& to : multicast ? std::span(ports_) : std::span(&owner->second, 1)) {
      Forward(to, path, packet);
    }
  } while (!left.empty());
}

void WireReceiver::Forward(const Location& to, const Path& path, const Burst& packet) {
  if (!switchboard_.Forward(to, path, packet)) device_.Count(Drop::kCongestion, 1);
}

}  // namespace vrnic::daemon
