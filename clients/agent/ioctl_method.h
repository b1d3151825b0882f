// A method of RDMA_VERBS_IOCTL, and the attributes that a call of it has.
#pragma once

#include <map>

#include "clients/agent/command.h"

namespace vrnic::agent {

class Attributes {
 public:
  explicit Attributes(Exchange& exchange) : exchange_(exchange) {}

  // `bytes` are those of an ib_uverbs_attr, which the program has at `address`.
  absl::Status Add(uint64_t address, Bytes bytes, std::span<const uint16_t> known);

  // Up to eight bytes are in the attribute itself. One that is absent has none.
  absl::StatusOr<Bytes> Input(uint16_t id) const;
  // An input that is a number of up to eight bytes.
  absl::StatusOr<uint64_t> Number(uint16_t id) const;
  absl::StatusOr<uint32_t> Constant(uint16_t id) const;
  absl::StatusOr<uint32_t> Handle(uint16_t id) const;
  Range Output(uint16_t id) const;

  // EINVAL unless the call has each of these. For before the daemon is called.
  absl::Status Require(std::initializer_list<uint16_t> ids) const;
  // A response is cut to the program's buffer.
  absl::Status Respond(uint16_t id, Bytes response) const;
  // The attribute must be there.
  absl::Status RespondWithHandle(uint16_t id, uint32_t handle) const;

 private:
  struct Entry {
    uint64_t address;
    Bytes bytes;
  };

  Exchange& exchange_;
  std::map<uint16_t, Entry> by_id_;
};

struct IoctlMethod {
  uint16_t object;
  uint16_t method;
  std::span<const uint16_t> attributes;
  absl::Status (*handler)(Command&, const Attributes&);
};

// memory_methods.cc
std::span<const IoctlMethod> MemoryMethods();

}  // namespace vrnic::agent
