// The counters of a QP, a port and a device. Any thread may read a device's.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "daemon/memory/dma.h"
#include "daemon/verbs/fault.h"
#include "daemon/verbs/histogram.h"
#include "daemon/verbs/tallies.h"

namespace vrnic::daemon {

// What each QP counts. Its device counts the same for all the QPs that it has ever had.
struct QueueCounters {
  Counter doorbells;
  OpcodeTally sent;
  OpcodeTally received;
  StatusTally statuses;
  Histogram completion_time;
  Counter retransmissions;
  Counter ack_timeouts;
  Counter rnr_naks_sent;
  Counter rnr_naks_received;
  std::array<Counter, static_cast<size_t>(Drop::kCount)> drops;
};

struct PortCounters {
  Counter sent_packets;
  Counter sent_bytes;
  Counter received_packets;
  Counter received_bytes;
  Counter link_downs;
};

struct DeviceCounters : PathCounters, QueueCounters {
  void CountDeparture(uint8_t port, uint32_t packets, uint32_t bytes) {
    sent_packets.Add(packets);
    sent_bytes.Add(bytes);
    ports[port - 1].sent_packets.Add(packets);
    ports[port - 1].sent_bytes.Add(bytes);
  }
  void CountArrival(uint8_t port, uint32_t packets, uint32_t bytes) {
    received_packets.Add(packets);
    received_bytes.Add(bytes);
    ports[port - 1].received_packets.Add(packets);
    ports[port - 1].received_bytes.Add(bytes);
  }

  Counter sent_packets;
  Counter sent_bytes;
  Counter sent_messages;
  Counter received_packets;
  Counter received_bytes;
  Counter received_messages;
  Counter completions;
  Counter ecn_marked_packets;
  Counter cnps_sent;
  Counter cnps_received;
  Counter lost_events;
  Counter path_migrations;
  Counter prefetches;
  Counter signature_errors;
  std::array<Counter, static_cast<size_t>(Fault::kCount)> faults;
  std::vector<PortCounters> ports;
};

template <typename Counters>
struct CounterField {
  std::string_view name;
  Counter Counters::*counter;
  std::string_view help;
};

// clang-format off
inline constexpr CounterField<QueueCounters> kQueueCounterFields[] = {
    {"doorbells", &QueueCounters::doorbells, "Times that new requests were found in a send queue."},
    {"retransmissions", &QueueCounters::retransmissions, "Request packets sent again."},
    {"ack_timeouts", &QueueCounters::ack_timeouts, "ACK timeouts."},
    {"rnr_naks_sent", &QueueCounters::rnr_naks_sent, "RNR NAKs sent."},
    {"rnr_naks_received", &QueueCounters::rnr_naks_received, "RNR NAKs received."},
};

inline constexpr CounterField<PortCounters> kPortCounterFields[] = {
    {"sent_packets", &PortCounters::sent_packets, "Packets sent, acknowledgements included."},
    {"sent_bytes", &PortCounters::sent_bytes, "Payload bytes sent."},
    {"received_packets", &PortCounters::received_packets, "Packets that reached the port."},
    {"received_bytes", &PortCounters::received_bytes, "Payload bytes that reached the port."},
    {"link_downs", &PortCounters::link_downs, "Times that the port went down."},
};

// Those that a device has besides the QPs' own.
inline constexpr CounterField<DeviceCounters> kCounterFields[] = {
    {"sent_packets", &DeviceCounters::sent_packets, "Packets sent, acknowledgements included."},
    {"sent_bytes", &DeviceCounters::sent_bytes, "Payload bytes sent."},
    {"sent_messages", &DeviceCounters::sent_messages, "Requests to a peer that succeeded."},
    {"received_packets", &DeviceCounters::received_packets, "Packets that reached the device."},
    {"received_bytes", &DeviceCounters::received_bytes, "Payload bytes that reached the device."},
    {"received_messages", &DeviceCounters::received_messages, "Requests of a peer carried out."},
    {"completions", &DeviceCounters::completions, "Completions written."},
    {"ecn_marked_packets", &DeviceCounters::ecn_marked_packets, "Packets marked as congested."},
    {"cnps_sent", &DeviceCounters::cnps_sent, "Congestion notification packets sent."},
    {"cnps_received", &DeviceCounters::cnps_received, "Congestion notification packets received."},
    {"mapped_bytes", &DeviceCounters::mapped_bytes, "Registered bytes reached in shared pages."},
    {"copied_bytes", &DeviceCounters::copied_bytes, "Registered bytes reached by system calls."},
    {"lost_events", &DeviceCounters::lost_events, "Events lost because a client never read them."},
    {"path_migrations", &DeviceCounters::path_migrations, "Moves of a QP to its alternate path."},
    {"prefetches", &DeviceCounters::prefetches, "Ranges of on-demand regions that were advised."},
    {"signature_errors", &DeviceCounters::signature_errors, "Signature errors that were reported."},
};
// clang-format on

}  // namespace vrnic::daemon
