#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr const Provider& (*kProviders[])() = {Mlx5Provider};

}  // namespace

absl::Status QueueLayout::Share(Command& command) const {
  constexpr uint32_t kFlags = abi::MemoryNeed::kRing | abi::MemoryNeed::kWritable;
  if (buffer.length != 0) command.Need(kBufferRole, buffer, kFlags);
  command.Need(kRecordRole, record, kFlags);
  // A record shares its page with others, so another thread may have been moving the page while
  // the library cleared it.
  return command.exchange().Write(record.address, std::vector<std::byte>(record.length));
}

absl::Status QueueLayout::Locate(const Command& command, const RingLayout& layout,
                                 v1::Ring& located) const {
  located.set_stride(layout.stride);
  VRNIC_RETURN_IF_ERROR(command.Locate(kBufferRole, layout.entries, *located.mutable_entries()));
  return command.Locate(kRecordRole, record, *located.mutable_record());
}

absl::StatusOr<const Provider*> FindProvider(uint32_t driver) {
  for (const auto provider : kProviders) {
    if (provider().driver() == driver) return &provider();
  }
  return Error(ENODEV, "no provider has the driver id %u", driver);
}

absl::StatusOr<const Provider*> FindProvider(const v1::Device& device) {
  for (const auto provider : kProviders) {
    if (provider().name() == device.identity().provider()) return &provider();
  }
  return Error(ENODEV, "no stock library drives %s", device.name());
}

}  // namespace vrnic::agent
