#include "clients/agent/ioctl_method.h"

#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>

namespace vrnic::agent {

absl::Status Attributes::Add(uint64_t address, Bytes bytes, std::span<const uint16_t> known) {
  const auto attribute = Decode<ib_uverbs_attr>(bytes);
  if (std::ranges::find(known, attribute.attr_id) == known.end()) {
    if ((attribute.flags & UVERBS_ATTR_F_MANDATORY) == 0) return absl::OkStatus();
    return Error(EPROTONOSUPPORT, "the method has no attribute %#x", attribute.attr_id);
  }
  if (attribute.attr_data.reserved != 0 ||
      !by_id_.emplace(attribute.attr_id, Entry{address, bytes}).second) {
    return Error(EINVAL, "the attribute %#x is malformed or repeated", attribute.attr_id);
  }
  return absl::OkStatus();
}

absl::StatusOr<Bytes> Attributes::Input(uint16_t id) const {
  const Range range = Output(id);
  if (range.length == 0 || range.length > sizeof(uint64_t)) {
    return exchange_.Read(range.address, range.length);
  }
  return by_id_.at(id).bytes.subspan(offsetof(ib_uverbs_attr, data), range.length);
}

absl::StatusOr<uint64_t> Attributes::Number(uint16_t id) const {
  VRNIC_ASSIGN_OR_RETURN(const Bytes bytes, Input(id));
  if (bytes.size() == sizeof(uint32_t)) return Decode<uint32_t>(bytes);
  if (bytes.size() == sizeof(uint64_t)) return Decode<uint64_t>(bytes);
  return Error(EINVAL, "the attribute %#x is missing or is no number", id);
}

absl::StatusOr<uint32_t> Attributes::Constant(uint16_t id) const {
  const Range range = Output(id);
  if (range.length == sizeof(uint64_t) && range.address <= UINT32_MAX) return range.address;
  return Error(EINVAL, "the attribute %#x is missing or is no number", id);
}

absl::StatusOr<uint32_t> Attributes::Handle(uint16_t id) const {
  const Range range = Output(id);
  if (by_id_.contains(id) && range.length == 0 && range.address <= UINT32_MAX) return range.address;
  return Error(EINVAL, "the attribute %#x is missing or is no handle", id);
}

Range Attributes::Output(uint16_t id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return {};
  const auto attribute = Decode<ib_uverbs_attr>(found->second.bytes);
  return {attribute.data, attribute.len};
}

absl::Status Attributes::Require(std::initializer_list<uint16_t> ids) const {
  for (const uint16_t id : ids) {
    if (!by_id_.contains(id)) return Error(EINVAL, "the attribute %#x is missing", id);
  }
  return absl::OkStatus();
}

absl::Status Attributes::Respond(uint16_t id, Bytes response) const {
  const Range to = Output(id);
  return exchange_.Write(to.address, response.first(std::min<size_t>(response.size(), to.length)));
}

absl::Status Attributes::RespondWithHandle(uint16_t id, uint32_t handle) const {
  return exchange_.Write(by_id_.at(id).address + offsetof(ib_uverbs_attr, data),
                         BytesOf(uint64_t{handle}));
}

}  // namespace vrnic::agent
