#include "daemon/cm/routing.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "absl/strings/str_format.h"

namespace vrnic::daemon {
namespace {

int CommonPrefixBits(const Gid& a, const Gid& b) {
  int bits = 0;
  for (size_t i = 0; i < a.bytes.size(); ++i) {
    const auto difference = static_cast<uint8_t>(a.bytes[i] ^ b.bytes[i]);
    bits += std::countl_zero(difference);
    if (difference != 0) break;
  }
  return bits;
}

// After RFC 6724: the right scope, and then the longest common prefix. Higher is better.
std::tuple<bool, bool, int> MeritOfSource(const Gid& source, const Gid& destination) {
  return {source.IsLoopback() == destination.IsLoopback(),
          source.IsLinkLocal() == destination.IsLinkLocal(),
          destination.IsMulticast() ? 0 : CommonPrefixBits(source, destination)};
}

}  // namespace

std::string SocketAddress::ToString() const {
  return ipv6 ? absl::StrFormat("[%s]:%d", address.ToString(), port)
              : absl::StrFormat("%s:%d", address.ToString(), port);
}

AddressVector Route::ToAddressVector() const {
  return {.destination = remote,
          .flow_label = flow_label,
          .port = local.port,
          .global = true,
          .source_gid_index = local.gid_index,
          .hop_limit = hop_limit,
          .traffic_class = traffic_class};
}

Path Route::ToPath() const {
  return {.source = local.gid,
          .destination = remote,
          .flow_label = flow_label,
          .type = GidType::kRoceV2,
          .port = local.port,
          .hop_limit = hop_limit,
          .traffic_class = traffic_class};
}

std::optional<LocalAddress> FindOwner(const std::vector<LocalAddress>& own, const Gid& address) {
  auto found = std::ranges::find(own, address, &LocalAddress::gid);
  if (found == own.end() && address.IsLoopback()) {
    found = std::ranges::find(own, kLocalhost, &LocalAddress::gid);
  }
  if (found == own.end()) return std::nullopt;
  return *found;
}

std::optional<Route> FindRoute(Topology& topology, uint64_t namespace_id,
                               const std::optional<LocalAddress>& source, const Gid& destination,
                               uint32_t scope) {
  const std::vector<LocalAddress> own = topology.AddressesOf(namespace_id);
  const std::optional<LocalAddress> owner = FindOwner(own, destination);
  const Gid remote = owner ? owner->gid : destination;
  const auto serves = [&](const LocalAddress& from) {
    if (from.gid.IsIpv4() != remote.IsIpv4()) return false;
    if (remote.IsMulticast()) return true;
    return (owner || !from.gid.IsLoopback()) && topology.Reaches(from, remote);
  };

  std::optional<LocalAddress> best;
  for (const LocalAddress& from : source ? std::vector{*source} : own) {
    const bool better = !best || MeritOfSource(from.gid, remote) > MeritOfSource(best->gid, remote);
    if (better && serves(from)) best = from;
  }
  if (!best && !owner) {
    const std::optional<Gid> from = topology.SourceOnWire(
        namespace_id, source ? std::optional(source->gid) : std::nullopt, remote, scope);
    if (from) best = source ? source : FindOwner(own, *from);
  }
  if (!best) return std::nullopt;
  return Route{.local = *best, .remote = remote, .mtu = best->mtu};
}

}  // namespace vrnic::daemon
