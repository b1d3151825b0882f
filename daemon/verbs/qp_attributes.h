// A QP's attributes, and a change to them. proto/vrnic/v1/types.proto explains the fields.
#pragma once

#include <cstdint>
#include <optional>

#include "daemon/verbs/address.h"
#include "daemon/verbs/numbers.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

struct QpCapacity {
  uint32_t max_send_wr = 0;
  uint32_t max_recv_wr = 0;
  uint32_t max_send_sge = 0;
  uint32_t max_recv_sge = 0;
  uint32_t max_inline_data = 0;
};

enum class MigrationState : uint8_t { kMigrated, kRearm, kArmed };

struct AlternatePath {
  AddressVector address;
  uint32_t pkey_index = 0;
  uint32_t timeout = 0;
};

// Work requests that a QP was made to refuse.
struct QpSwitches {
  bool no_bind = false;
  bool no_fast_registration = false;
};

// CreateQpRequest explains these.
struct QpOffloads {
  bool wqe_signatures = false;
  bool scatter_receives = false;
  bool scatter_responses = false;
  bool managed_sends = false;
  bool managed_receives = false;
};

inline constexpr uint32_t kLongestAckTimeout = 31;

// rnr_retry has this value to retry for ever.
inline constexpr uint32_t kEndlessRnrRetry = 7;

struct QpAttributes {
  Access access{};
  uint32_t port = 1;
  uint32_t qkey = 0;
  AddressVector address;
  uint32_t path_mtu = 0;
  uint32_t timeout = 0;
  uint32_t retry_count = 0;
  uint32_t rnr_retry = 0;
  uint32_t min_rnr_timer = 0;
  uint32_t initiator_depth = 0;
  uint32_t responder_resources = 0;
  Psn send_psn;  // The first; the transport knows the next.
  Psn receive_psn;
  Qpn destination_qp{};
  uint32_t pkey_index = 0;
  std::optional<AlternatePath> alternate;  // There is one unless `migration` is kMigrated.
  MigrationState migration = MigrationState::kMigrated;
};

struct QpChange {
  std::optional<QpState> state;
  std::optional<QpState> current_state;
  std::optional<bool> notify_when_drained;
  std::optional<Access> access;
  std::optional<uint32_t> pkey_index;
  std::optional<uint32_t> port;
  std::optional<uint32_t> qkey;
  std::optional<AddressVector> address;
  std::optional<uint32_t> path_mtu;
  std::optional<uint32_t> timeout;
  std::optional<uint32_t> retry_count;
  std::optional<uint32_t> rnr_retry;
  std::optional<Psn> receive_psn;
  std::optional<uint32_t> initiator_depth;
  std::optional<AlternatePath> alternate_path;
  std::optional<uint32_t> min_rnr_timer;
  std::optional<Psn> send_psn;
  std::optional<uint32_t> responder_resources;
  std::optional<MigrationState> migration_state;
  std::optional<QpCapacity> capacity;
  std::optional<Qpn> destination_qp;
  std::optional<bool> strip_vlan;
};

}  // namespace vrnic::daemon
