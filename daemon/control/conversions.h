// Between the API's messages and the daemon's own types.
#pragma once

#include "daemon/memory/client_memory.h"
#include "daemon/models/device_spec.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/qp_attributes.h"
#include "daemon/verbs/rings.h"
#include "vrnic/v1/admin.pb.h"
#include "vrnic/v1/verbs.pb.h"

namespace vrnic::daemon {

// These need the device's shard held.
v1::Device ToMessage(const Device& device);
v1::Port ToMessage(const Device& device, const Port& port);
v1::Gid ToMessage(uint32_t index, const GidEntry& entry);

v1::Model ToMessage(const DeviceSpec& spec);
v1::AddressVector ToMessage(const AddressVector& address);
v1::QpCapacity ToMessage(const QpCapacity& capacity);

QpCapacity FromMessage(const v1::QpCapacity& capacity);
absl::StatusOr<AddressVector> FromMessage(const v1::AddressVector& address);
absl::StatusOr<QpChange> FromMessage(const v1::QpAttributes& attributes);
absl::StatusOr<SharedBytes> FromMessage(const v1::SharedRange& range, const ClientMemory& memory);
absl::StatusOr<RingMemory> FromMessage(const v1::Ring& ring, const ClientMemory& memory);
absl::StatusOr<Gid> ParseGid(const std::string& bytes);

}  // namespace vrnic::daemon
