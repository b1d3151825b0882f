// Copies of the statistics of devices and their queues. Each shard's own worker makes them, a few
// queues at a time, so whoever asks holds no shard and the datapath never waits for it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/engine/hosted_device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// How many QPs, and how many CQs, a survey has unless it is asked for another number; and at most.
inline constexpr uint32_t kUsualSurveyLimit = 256;
inline constexpr uint32_t kHighestSurveyLimit = 1024;

struct PortSample {
  uint8_t number;
  bool active;
  uint32_t mtu;
  uint16_t lid;
  std::optional<Gid> address;  // The first that is not link-local.
};

// The other end of a connected QP.
struct PeerSample {
  Gid address;
  uint16_t lid = 0;     // On InfiniBand it takes the place of the address.
  uint32_t device = 0;  // 0 unless it is one of this daemon's.
  uint32_t qp = 0;      // iWARP does not tell, so 0 unless that QP is in the survey too.
  uint16_t own_tcp_port = 0;
  uint16_t tcp_port = 0;

  std::string Name() const { return lid != 0 ? "lid " + std::to_string(lid) : address.ToString(); }
};

struct QpSample {
  uint32_t number;
  uint32_t client;
  QpType type;
  QpState state;
  bool paused;
  uint32_t port;
  uint32_t send_cq;
  uint32_t receive_cq;
  std::optional<PeerSample> peer;
  Fill send_queue;
  Fill receive_queue;
  QueueCounters counters;
  std::string last_error;
};

struct CqSample {
  uint32_t number;
  uint32_t client;
  bool overrun;
  Fill fill;
  StatusTally statuses;
};

struct DeviceSample {
  const DeviceDescription& description() const { return device->description(); }

  std::shared_ptr<HostedDevice> device;
  DeviceCounters counters;
  std::vector<PortSample> ports;
  // All that it has, which may be more than are listed.
  uint32_t qp_count = 0;
  uint32_t cq_count = 0;
  uint32_t mr_count = 0;
  uint32_t flow_count = 0;
  // By rising number.
  std::vector<QpSample> qps;
  std::vector<CqSample> cqs;
};

struct SurveyScope {
  // Which queues to take when there are too many.
  enum class Choice : uint8_t { kLowestNumbers, kLatelyActive };

  // Of QPs, and again of CQs. The devices share it evenly, and none takes more than it needs.
  uint32_t limit = kUsualSurveyLimit;
  Choice choice = Choice::kLowestNumbers;
  // Just the QP with this number on each device, and its CQs.
  std::optional<uint32_t> only_qp;
};

// ETIMEDOUT if a shard's worker does not answer.
absl::StatusOr<std::vector<DeviceSample>> TakeSurvey(
    const std::vector<std::shared_ptr<HostedDevice>>& devices, const SurveyScope& scope);

}  // namespace vrnic::daemon
