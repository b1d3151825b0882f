#include "clients/cpp/indirect_key.h"

#include "clients/cpp/session.h"

namespace vrnic {

absl::StatusOr<IndirectKey> IndirectKey::Create(const ProtectionDomain& domain,
                                                uint32_t max_entries, bool remote_invalidation) {
  const auto& context = HandleOf(domain)->context;
  v1::CreateIndirectKeyRequest request;
  request.set_pd_number(domain.number());
  request.set_max_entries(max_entries);
  request.set_remote_invalidation(remote_invalidation);
  VRNIC_ASSIGN_OR_RETURN(const auto keys,
                         context->Call(&internal::Verbs::CreateIndirectKey, request));
  IndirectKey key;
  key.handle_ = internal::Adopt(context, keys.handle(), &internal::Verbs::DeregisterMr);
  key.handle_->parents = {HandleOf(domain)};
  key.key_ = keys.local_key();
  return key;
}

SendRequest IndirectKey::List(const SgeList& entries, Access access) const {
  return {.opcode = Opcode::kConfigureKey,
          .local = entries,
          .key = key_,
          .window_access = access,
          .fence = true};
}

absl::StatusOr<SendRequest> IndirectKey::Pattern(std::span<const Strided> entries, uint32_t repeats,
                                                 Access access) const {
  if (repeats == 0) return Error(EINVAL, "a pattern repeats at least once");
  SendRequest request = List({}, access);
  request.swap_or_add = repeats;
  for (const auto& [first, stride] : entries) {
    if (first.length > UINT16_MAX || stride > UINT16_MAX) {
      return Error(EINVAL, "a pattern's lengths and strides are at most %d", UINT16_MAX);
    }
    request.local.push_back({first.address, stride << 16 | first.length, first.key});
  }
  return request;
}

}  // namespace vrnic
