#include "daemon/control/interfaces.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "daemon/fabric/network.h"
#include "daemon/verbs/scheduler.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

std::optional<InterfaceAddress> ParseAddress(int routes, nlmsghdr* message) {
  if (message->nlmsg_len < NLMSG_SPACE(sizeof(ifaddrmsg))) return std::nullopt;
  auto* header = static_cast<ifaddrmsg*>(NLMSG_DATA(message));
  std::optional<Gid> gid;
  int left = static_cast<int>(IFA_PAYLOAD(message));
  for (rtattr* field = IFA_RTA(header); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
    // On a point-to-point link IFA_ADDRESS is the far end, and IFA_LOCAL is ours.
    if (field->rta_type != IFA_LOCAL && (field->rta_type != IFA_ADDRESS || gid)) continue;
    const std::string_view bytes(static_cast<char*>(RTA_DATA(field)), RTA_PAYLOAD(field));
    if (std::array<uint8_t, 4> ipv4{}; bytes.size() == ipv4.size()) {
      memcpy(ipv4.data(), bytes.data(), ipv4.size());
      gid = Gid::FromIpv4(ipv4);
    } else {
      gid = Gid::FromBytes(bytes);
    }
  }
  ifreq interface {};
  interface.ifr_ifindex = static_cast<int>(header->ifa_index);
  if (!gid || gid->IsMulticast() || ioctl(routes, SIOCGIFNAME, &interface) != 0)
    return std::nullopt;
  // Linux allows any bytes, and the API's strings must be UTF-8.
  std::string name = interface.ifr_name;
  std::ranges::replace_if(name, std::not_fn(absl::ascii_isprint), '?');
  return InterfaceAddress{*gid, name, header->ifa_index};
}

}  // namespace

absl::StatusOr<std::vector<InterfaceAddress>> ListAddresses(int routes) {
  constexpr size_t kMostAddresses = 1024;
  if (!IsSocketOf(routes, AF_NETLINK, NETLINK_ROUTE)) {
    return Error(EINVAL, "the routes descriptor is not a NETLINK_ROUTE socket");
  }
  const struct {
    nlmsghdr header;
    ifaddrmsg body;
  } request{.header = {.nlmsg_len = sizeof request,
                       .nlmsg_type = RTM_GETADDR,
                       .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
  const sockaddr_nl kernel{.nl_family = AF_NETLINK};
  if (sendto(routes, &request, sizeof request, MSG_DONTWAIT,
             reinterpret_cast<const sockaddr*>(&kernel), sizeof kernel) < 0) {
    return SystemError("cannot ask for the namespace's addresses");
  }

  std::vector<InterfaceAddress> addresses;
  std::vector<uint32_t> buffer(8192);
  for (const Instant give_up = Clock::now() + std::chrono::seconds(2); Clock::now() < give_up;) {
    pollfd readable{routes, POLLIN};
    poll(&readable, 1, 100);
    ssize_t left = recv(routes, buffer.data(), buffer.size() * sizeof(uint32_t), MSG_DONTWAIT);
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type == NLMSG_DONE) return addresses;
      if (message->nlmsg_type == NLMSG_ERROR) {
        return Error(EIO, "the kernel refused to list the namespace's addresses");
      }
      if (message->nlmsg_type != RTM_NEWADDR || addresses.size() == kMostAddresses) continue;
      if (auto address = ParseAddress(routes, message)) addresses.push_back(*std::move(address));
    }
  }
  return Error(ETIMEDOUT, "the kernel did not list the namespace's addresses");
}

}  // namespace vrnic::daemon
