#include "clients/agent/command.h"

#include <algorithm>

namespace vrnic::agent {
namespace {

// No response comes near this, so a longer buffer is not zeroed beyond it.
constexpr uint64_t kLongestResponse = 4096;

}  // namespace

Command::Command(Exchange& exchange, const Provider& provider, const CommandBuffers& buffers)
    : exchange_(exchange),
      provider_(provider),
      buffers_(buffers),
      response_(std::min(buffers.response.length, kLongestResponse)),
      provider_response_(std::min(buffers.provider_response.length, kLongestResponse)) {}

void Command::RespondWithDescriptor(size_t offset, uint32_t ticket, const abi::FileState& file) {
  answer().descriptors.Add({ticket, buffers_.response.address + offset, file});
}

void Command::Need(MemoryRole role, Range range, uint32_t flags) {
  answer().prepare = 1;
  answer().needs.Add({range.address, range.length, flags, role});
}

absl::Status Command::Locate(Range range, v1::SharedRange& located) const {
  for (const abi::MemoryExtent& extent : exchange_.call().extents) {
    const uint64_t skipped = range.address - extent.address;
    if (skipped >= extent.length || range.length > extent.length - skipped) continue;
    located.set_segment(extent.segment);
    located.set_offset(extent.offset + skipped);
    located.set_length(range.length);
    return absl::OkStatus();
  }
  return Error(ENOMEM, "the ring at %#x cannot be shared in one piece; give it pages of its own",
               range.address);
}

uint64_t Command::AllocatedAt(MemoryRole role) const {
  const auto& extents = exchange_.call().extents;
  const auto* extent = std::ranges::find(extents, role, &abi::MemoryExtent::role);
  return extent != extents.end() ? extent->address : 0;
}

void Command::Destroyed(abi::ObjectId::Kind kind, uint32_t handle) {
  Concerns(kind, handle);
  answer().destroyed = 1;
}

absl::Status Command::Finish() {
  if (answer().prepare != 0) return absl::OkStatus();
  VRNIC_RETURN_IF_ERROR(exchange_.Write(buffers_.response.address, response_));
  return exchange_.Write(buffers_.provider_response.address, provider_response_);
}

absl::Status Command::Store(Bytes response, std::vector<std::byte>& to) {
  std::ranges::copy(response.first(std::min(response.size(), to.size())), to.begin());
  return absl::OkStatus();
}

}  // namespace vrnic::agent
