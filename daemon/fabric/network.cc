#include "daemon/fabric/network.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <span>

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

std::span<const uint8_t> IpBytesOf(const Gid& gid) {
  return std::span(gid.bytes).last(gid.IsIpv4() ? 4 : 16);
}

struct RouteRequest {
  void Add(uint16_t type, const void* value, size_t size) {
    const rtattr field{.rta_len = static_cast<uint16_t>(RTA_LENGTH(size)), .rta_type = type};
    char* end = &fields[header.nlmsg_len - NLMSG_SPACE(sizeof body)];
    memcpy(end, &field, sizeof field);
    memcpy(end + sizeof field, value, size);
    header.nlmsg_len += RTA_SPACE(size);
  }
  // Returns the address's length in bits.
  uint8_t Add(uint16_t type, const Gid& gid) {
    Add(type, IpBytesOf(gid).data(), IpBytesOf(gid).size());
    return static_cast<uint8_t>(8 * IpBytesOf(gid).size());
  }

  nlmsghdr header{.nlmsg_len = NLMSG_SPACE(sizeof(rtmsg)),
                  .nlmsg_type = RTM_GETROUTE,
                  .nlmsg_flags = NLM_F_REQUEST};
  rtmsg body{};
  std::array<char, 64> fields{};
};

struct KernelRoute {
  bool leaves = false;  // It goes to another machine.
  std::optional<Gid> source;
};

KernelRoute ParseRoute(nlmsghdr* message, const Gid& destination) {
  auto* body = static_cast<rtmsg*>(NLMSG_DATA(message));
  KernelRoute route{.leaves = body->rtm_type == RTN_UNICAST};
  const size_t size = IpBytesOf(destination).size();
  int left = static_cast<int>(RTM_PAYLOAD(message));
  for (rtattr* field = RTM_RTA(body); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
    if (field->rta_type != RTA_PREFSRC || RTA_PAYLOAD(field) != size) continue;
    route.source = destination;  // For the prefix of a mapped address.
    memcpy(&route.source->bytes[16 - size], RTA_DATA(field), size);
  }
  return route;
}

// The kernel has answered by the time the request is sent.
absl::StatusOr<KernelRoute> AskForRoute(int routes, const RouteRequest& request,
                                        const Gid& destination) {
  constexpr int kMostStrays = 16;
  const sockaddr_nl kernel{.nl_family = AF_NETLINK};
  std::array<uint32_t, 512> buffer;
  auto* message = reinterpret_cast<nlmsghdr*>(buffer.data());
  int error = EIO;
  sendto(routes, &request, request.header.nlmsg_len, MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&kernel), sizeof kernel);
  for (int strays = 0; strays < kMostStrays; ++strays) {
    const ssize_t size = recv(routes, buffer.data(), sizeof buffer, MSG_DONTWAIT);
    if (size < 0) break;
    if (!NLMSG_OK(message, size) || message->nlmsg_seq != request.header.nlmsg_seq ||
        message->nlmsg_len < NLMSG_SPACE(sizeof(rtmsg))) {
      continue;
    }
    if (message->nlmsg_type == RTM_NEWROUTE) return ParseRoute(message, destination);
    if (message->nlmsg_type == NLMSG_ERROR) {
      const int stated = static_cast<nlmsgerr*>(NLMSG_DATA(message))->error;
      if (stated < 0 && stated > -4096) error = -stated;
    }
    break;
  }
  return Error(error, "the namespace has no route to %s", destination.ToString());
}

}  // namespace

void Network::SetAddresses(std::vector<InterfaceAddress> addresses) {
  const std::lock_guard lock(mutex_);
  addresses_ = std::move(addresses);
}

absl::StatusOr<Gid> Network::SourceTowards(const Gid& destination, const std::optional<Gid>& source,
                                           uint32_t scope) const {
  const std::lock_guard lock(mutex_);
  RouteRequest request;
  request.header.nlmsg_seq = ++requests_;
  request.body.rtm_family = destination.IsIpv4() ? AF_INET : AF_INET6;
  request.body.rtm_dst_len = request.Add(RTA_DST, destination);
  if (source) {
    const InterfaceAddress* own = Find(*source);
    if (own == nullptr || source->IsLoopback() || source->IsIpv4() != destination.IsIpv4()) {
      return Error(ENETUNREACH,
                   "%s cannot be reached from %s: on the wire, the source GID must be an address "
                   "of a network interface, and of the same IP version",
                   destination.ToString(), source->ToString());
    }
    request.body.rtm_src_len = request.Add(RTA_SRC, *source);
    scope = own->interface_index;
  }
  if (destination.IsLinkLocal() && scope != 0) request.Add(RTA_OIF, &scope, sizeof scope);
  VRNIC_ASSIGN_OR_RETURN(const KernelRoute route, AskForRoute(routes_.get(), request, destination));
  if (route.leaves && (source || route.source)) return source ? *source : *route.source;
  return Error(ETIMEDOUT, "%s is no other machine's address, and no port on this fabric has it",
               destination.ToString());
}

std::optional<uint32_t> Network::MtuOf(const std::vector<InterfaceAddress>& addresses) const {
  const std::lock_guard lock(mutex_);
  std::optional<uint32_t> smallest;
  for (const InterfaceAddress& address : addresses) {
    // Bridges' idle ends have link-local addresses too.
    if (address.gid.IsLoopback() || (address.gid.IsLinkLocal() && smallest)) continue;
    const InterfaceAddress* own = Find(address.gid);
    if (own == nullptr) continue;
    ifreq interface {};
    interface.ifr_ifindex = static_cast<int>(own->interface_index);
    if (ioctl(routes_.get(), SIOCGIFNAME, &interface) != 0 ||
        ioctl(routes_.get(), SIOCGIFMTU, &interface) != 0) {
      continue;
    }
    smallest = std::min<uint32_t>(interface.ifr_mtu, smallest.value_or(UINT32_MAX));
  }
  return smallest;
}

const InterfaceAddress* Network::Find(const Gid& gid) const {
  const auto found = std::ranges::find(addresses_, gid, &InterfaceAddress::gid);
  return found == addresses_.end() ? nullptr : &*found;
}

bool IsSocketOf(int socket, int domain, int protocol) {
  const auto option_is = [socket](int option, int expected) {
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 && value == expected;
  };
  return option_is(SO_DOMAIN, domain) && option_is(SO_PROTOCOL, protocol);
}

}  // namespace vrnic::daemon
