#include "clients/agent/provider.h"

#include <bit>

#include "clients/agent/device_attributes.h"
#include "proto/abi/verbs.h"

namespace vrnic::agent {
namespace {

constexpr const Provider& (*kProviders[])() = {Mlx5Provider, Mlx4Provider, HnsProvider,
                                               ErdmaProvider, SiwProvider};

bool LiesOutside(const Range& part, const Range& buffer) {
  return part.length != 0 && part.address - buffer.address >= buffer.length;
}

// A record shares its page with others, so another thread may have been moving the page while the
// library cleared it.
absl::Status ShareRecord(Command& command, MemoryRole role, const Range& record) {
  command.Need(role, record, kRingNeed);
  return command.exchange().Write(record.address, std::vector<std::byte>(record.length));
}

}  // namespace

uint64_t RingBytes(uint64_t count, uint32_t stride) { return std::bit_ceil(count) * stride; }

uint64_t InCardPages(uint64_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

absl::Status RingLayout::Locate(const Command& command, v1::Ring& located) const {
  located.set_stride(stride);
  if (record.length != 0) VRNIC_RETURN_IF_ERROR(command.Locate(record, *located.mutable_record()));
  if (extra.length != 0) VRNIC_RETURN_IF_ERROR(command.Locate(extra, *located.mutable_extra()));
  return command.Locate(entries, *located.mutable_entries());
}

absl::Status QueueLayout::Share(Command& command) const {
  if (buffer.length != 0) {
    command.Need(kBufferRole, buffer, allocate_buffer ? abi::MemoryNeed::kInFile : kRingNeed);
  }
  if (LiesOutside(ring.record, buffer)) {
    VRNIC_RETURN_IF_ERROR(ShareRecord(command, kRecordRole, ring.record));
  }
  if (second_buffer.length != 0) {
    command.Need(kExtraRole, second_buffer, kRingNeed);
  } else if (allocate_extra) {
    command.Need(kExtraRole, ring.extra, abi::MemoryNeed::kInLibrary | kRingNeed);
  } else if (LiesOutside(ring.extra, buffer)) {
    command.Need(kExtraRole, ring.extra, kRingNeed);
  } else if (LiesOutside(receive_ring.record, buffer) &&
             LiesOutside(receive_ring.record, ring.record)) {
    return ShareRecord(command, kExtraRole, receive_ring.record);
  }
  return absl::OkStatus();
}

absl::StatusOr<QueueLayout> Provider::ResizedCqLayout(const Command& /*command*/,
                                                      uint32_t /*cqe*/) const {
  return Error(EOPNOTSUPP, "the %s driver cannot resize a CQ", std::string(name()));
}

absl::StatusOr<QueueLayout> Provider::SrqLayout(const Command& /*command*/, uint32_t /*max_wr*/,
                                                uint32_t /*max_sge*/) const {
  return Error(EOPNOTSUPP, "this card has no SRQs");
}

absl::StatusOr<v1::QpType> Provider::DriverQpType(const Command& /*command*/) const {
  return Error(EOPNOTSUPP, "the %s driver has no QP types of its own", std::string(name()));
}

absl::StatusOr<QueueLayout> Provider::WqLayout(const Command& /*command*/,
                                               const ib_uverbs_ex_create_wq& /*given*/,
                                               v1::CreateQpRequest& /*wq*/) const {
  return Error(EOPNOTSUPP, "this card has no work queues");
}

absl::Status Provider::ReadRss(const Command& /*command*/, v1::EthernetOptions& /*options*/) const {
  return Error(EOPNOTSUPP, "this card has no RSS");
}

uint32_t RawPacketQpsWith(const v1::Device& device, v1::Feature feature) {
  return HasFeature(device, feature) ? 1U << static_cast<int>(QpType::kRawPacket) : 0;
}

void DescribeRss(uint8_t function, uint64_t fields, std::span<const uint8_t> key, v1::Rss& rss) {
  if (function == kToeplitzFunction) rss.set_function(v1::Rss::FUNCTION_TOEPLITZ);
  rss.set_fields(std::min<uint64_t>(fields, UINT32_MAX));
  rss.set_key(key.data(), key.size());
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
