// The private parts of uverbs commands: what a vendor's library and its kernel driver tell each
// other. Each provider has one file, and nothing else in the agent knows a vendor.
#pragma once

#include <optional>
#include <string_view>

#include "clients/agent/command.h"

namespace vrnic::agent {

// ioctl methods that exist in Linux for something that vrnic does not do.
struct MissingFeature {
  const char* name;  // Null if the library always tries it, so that a refusal is no news.
  uint16_t object;
  std::optional<uint16_t> method;  // Absent for all the object's.
};

struct RingLayout {
  Range entries;  // Of length 0 if there is no such ring.
  uint32_t stride = 0;
};

// Where the library has put a CQ, an SRQ or a QP.
struct QueueLayout {
  Range buffer;  // Has the rings.
  Range record;
  RingLayout ring;          // For a QP, the send ring.
  RingLayout receive_ring;  // Only for a QP.
  uint32_t user_index = 0;

  // Asks the library to share the buffer and the record.
  absl::Status Share(Command& command) const;
  // Afterwards, says where it has put one of the rings.
  absl::Status Locate(const Command& command, const RingLayout& layout, v1::Ring& located) const;
};

class Provider {
 public:
  virtual ~Provider() = default;

  virtual std::string_view name() const = 0;  // As in Identity.provider.
  virtual uint32_t driver() const = 0;        // An rdma_driver_id.
  virtual uint32_t abi_version() const = 0;

  // Whether each CQ of the library has room for an ibv_cq_ex, and each QP for an ibv_qp_ex.
  virtual bool HasExtendedQueues() const = 0;
  virtual std::span<const MissingFeature> MissingFeatures() const = 0;

  // The device's file is plain memory, in which the library maps what it takes for registers.
  virtual uint64_t RegisterBytes() const = 0;
  virtual absl::Status FillRegisters(int file) const = 0;

  // These read the provider's request, before the daemon is called.
  virtual absl::Status CheckContext(const Command& command) const = 0;
  virtual absl::StatusOr<QueueLayout> CqLayout(const Command& command, uint32_t cqe) const = 0;
  virtual absl::StatusOr<QueueLayout> ResizedCqLayout(const Command& command,
                                                      uint32_t cqe) const = 0;
  virtual absl::StatusOr<QueueLayout> SrqLayout(const Command& command, uint32_t max_wr,
                                                uint32_t max_sge) const = 0;
  virtual absl::StatusOr<QueueLayout> QpLayout(const Command& command) const = 0;

  // These write the provider's response, which is otherwise zero.
  virtual void AnswerContext(Command& command, const v1::Device& device) const = 0;
  virtual void AnswerDevice(Command& command) const = 0;
  virtual void AnswerPd(Command& command, uint32_t number) const = 0;
  virtual void AnswerCq(Command& command, uint32_t number) const = 0;
  virtual void AnswerSrq(Command& command, uint32_t number) const = 0;
  virtual void AnswerAh(Command& command, const std::string& mac) const = 0;
};

const Provider& Mlx5Provider();

absl::StatusOr<const Provider*> FindProvider(uint32_t driver);
absl::StatusOr<const Provider*> FindProvider(const v1::Device& device);

}  // namespace vrnic::agent
