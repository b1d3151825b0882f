// Counters by opcode and by completion status, and the words that label them.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "daemon/memory/counter.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

struct CountedOpcode {
  Opcode opcode;
  std::string_view label;
  bool fetches = false;  // Its bytes travel from the target to the sender.
};

// Those that go to a peer.
inline constexpr CountedOpcode kCountedOpcodes[] = {
    {Opcode::kSend, "send"},
    {Opcode::kSendWithImmediate, "send_with_imm"},
    {Opcode::kSendWithInvalidate, "send_with_inv"},
    {Opcode::kSendSegmented, "tso"},
    {Opcode::kWrite, "write"},
    {Opcode::kWriteWithImmediate, "write_with_imm"},
    {Opcode::kRead, "read", true},
    {Opcode::kCompareSwap, "compare_swap", true},
    {Opcode::kFetchAdd, "fetch_add", true},
};

class OpcodeTally {
 public:
  struct Volume {
    Counter messages;
    Counter bytes;
  };

  void Add(Opcode opcode, uint64_t bytes) {
    Volume& volume = volumes_[kPlaces[static_cast<uint8_t>(opcode)]];
    volume.messages.Add();
    volume.bytes.Add(bytes);
  }

  const Volume& operator[](Opcode opcode) const {
    return volumes_[kPlaces[static_cast<uint8_t>(opcode)]];
  }

 private:
  static constexpr size_t kCount = std::size(kCountedOpcodes);
  // An opcode that is not listed gets a spare place.
  static constexpr auto kPlaces = [] {
    std::array<uint8_t, 256> places{};
    places.fill(kCount);
    for (size_t i = 0; i < kCount; ++i) places[static_cast<uint8_t>(kCountedOpcodes[i].opcode)] = i;
    const auto place = [&](Opcode of) -> uint8_t& { return places[static_cast<uint8_t>(of)]; };
    place(Opcode::kMaskedCompareSwap) = place(Opcode::kCompareSwap);
    place(Opcode::kMaskedFetchAdd) = place(Opcode::kFetchAdd);
    place(Opcode::kSendFrames) = place(Opcode::kSend);
    return places;
  }();

  std::array<Volume, kCount + 1> volumes_;
};

// By value, as in ibv_wc_status.
inline constexpr std::string_view kStatusLabels[] = {
    "success",          "loc_len_err",       "loc_qp_op_err",     "loc_eec_op_err",
    "loc_prot_err",     "wr_flush_err",      "mw_bind_err",       "bad_resp_err",
    "loc_access_err",   "rem_inv_req_err",   "rem_access_err",    "rem_op_err",
    "retry_exc_err",    "rnr_retry_exc_err", "loc_rdd_viol_err",  "rem_inv_rd_req_err",
    "rem_abort_err",    "inv_eecn_err",      "inv_eec_state_err", "fatal_err",
    "resp_timeout_err", "general_err"};

class StatusTally {
 public:
  void Add(Status status) {
    counts_[std::min(static_cast<size_t>(status), counts_.size() - 1)].Add();
  }

  // In the order of kStatusLabels.
  const std::array<Counter, std::size(kStatusLabels)>& counts() const { return counts_; }

 private:
  std::array<Counter, std::size(kStatusLabels)> counts_;
};

}  // namespace vrnic::daemon
