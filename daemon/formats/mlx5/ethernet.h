// What the mlx5 format has for raw Ethernet. Where <infiniband/mlx5dv.h> lacks a field, the layout
// is that of Linux's driver.
#pragma once

#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/mlx5/rings.h"

namespace vrnic::daemon::mlx5 {

// Takes the Ethernet segment, whose inline header becomes the first of the request's bytes.
Fault DecodeEthernet(DescriptorReader& reader, uint8_t opcode_modifier, WorkRequest& request);

// Adds to a receive's CQE.
void EncodeFrame(const ReceivedFrame& frame, const Completion& completion, mlx5_cqe64& cqe);

// Each entry is an mlx5_mprq_wqe, of which only the one buffer counts.
class StridingRing final : public ReceiveRing {
 public:
  static absl::StatusOr<std::unique_ptr<ReceiveRing>> Create(RingMemory memory);

  StridingRing(RingView entries, RecordWord counter)
      : ReceiveRing(std::move(entries), kCounterMask16), counter_(std::move(counter)) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override;
  uint32_t max_sges() const override { return 1; }

 private:
  uint32_t LoadCounter() const override { return be32toh(counter_.Load()); }

  RecordWord counter_;
};

}  // namespace vrnic::daemon::mlx5
