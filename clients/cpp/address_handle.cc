#include "clients/cpp/address_handle.h"

#include <algorithm>
#include <functional>

#include "clients/cpp/session.h"

namespace vrnic {

GidBytes BytesOf(const v1::Gid& gid) {
  GidBytes bytes{};
  std::copy_n(gid.gid().begin(), std::min(gid.gid().size(), bytes.size()), bytes.begin());
  return bytes;
}

v1::AddressVector ToAddressVector(const Route& route) {
  v1::AddressVector address;
  address.set_port(route.port);
  address.set_service_level(route.service_level);
  address.set_lid(route.lid);
  const bool has_gid = std::ranges::any_of(route.destination, std::identity());
  if (route.lid != 0 && !has_gid) return address;
  v1::GlobalRoute& global = *address.mutable_global();
  global.set_destination_gid(route.destination.data(), route.destination.size());
  global.set_source_gid_index(route.source_gid_index);
  global.set_flow_label(route.flow_label);
  global.set_hop_limit(route.hop_limit);
  global.set_traffic_class(route.traffic_class);
  return address;
}

absl::StatusOr<AddressHandle> AddressHandle::Create(const ProtectionDomain& domain,
                                                    const Route& route) {
  const auto& context = HandleOf(domain)->context;
  v1::CreateAhRequest request;
  request.set_pd(HandleOf(domain)->number);
  *request.mutable_address() = ToAddressVector(route);
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateAh, request));
  AddressHandle address;
  address.handle_ = internal::Adopt(context, made.handle(), &internal::Verbs::DestroyAh);
  address.handle_->parents = {HandleOf(domain)};
  address.route_ = route;
  return address;
}

absl::StatusOr<AddressHandle::Description> AddressHandle::Query() const {
  VRNIC_ASSIGN_OR_RETURN(const auto found, handle_->Call(&internal::Verbs::QueryAh));
  const v1::AddressVector& address = found.address();
  const v1::GlobalRoute& global = address.global();
  Description description{
      .route = {.port = address.port(),
                .source_gid_index = static_cast<uint8_t>(global.source_gid_index()),
                .hop_limit = static_cast<uint8_t>(global.hop_limit()),
                .traffic_class = static_cast<uint8_t>(global.traffic_class()),
                .service_level = static_cast<uint8_t>(address.service_level()),
                .flow_label = global.flow_label(),
                .lid = static_cast<uint16_t>(address.lid())},
      .udp_source_port = static_cast<uint16_t>(found.udp_source_port())};
  GidBytes& gid = description.route.destination;
  global.destination_gid().copy(reinterpret_cast<char*>(gid.data()), gid.size());
  found.mac().copy(reinterpret_cast<char*>(description.mac.data()), description.mac.size());
  return description;
}

Destination AddressHandle::To(uint32_t qp_number, uint32_t qkey) const {
  Destination destination{.qp_number = qp_number,
                          .qkey = qkey,
                          .flow_label = route_.flow_label,
                          .source_gid_index = route_.source_gid_index,
                          .hop_limit = route_.hop_limit,
                          .traffic_class = route_.traffic_class,
                          .service_level = route_.service_level,
                          .lid = route_.lid,
                          .port = static_cast<uint8_t>(route_.port)};
  std::ranges::copy(route_.destination, destination.gid);
  return destination;
}

Destination AddressHandle::ToDct(uint32_t dct_number, uint64_t dc_key) const {
  Destination destination = To(dct_number, /*qkey=*/0);
  destination.dc_key = dc_key;
  return destination;
}

}  // namespace vrnic
