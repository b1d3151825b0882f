// What a client tells the daemon of its datapath calls, while `vrnic run --check` is watching it.
// The rings cannot show a wr_id, nor when a completion is polled.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proto/abi/verbs.h"

namespace vrnic::abi {

struct Note {
  enum Kind : uint8_t {
    // A request is about to be posted to a QP or an SRQ.
    kSend,
    kReceive,
    kSharedReceive,
    // An SGE of the request before it in the message.
    kBuffer,
    // The `length` requests from `wr_id` on were not posted after all. `error` is 0 if the program
    // took them back. A client that is not being checked sends only the first on each QP.
    kSendRefused,
    kReceiveRefused,
    kSharedReceiveRefused,
    // A completion has been polled.
    kSendCompleted,
    kReceiveCompleted,
    kFailed,
    kFlushed,
  };

  enum Flag : uint8_t {
    kSignalled = 1 << 0,
    kFetches = 1 << 1,  // The device writes the send's buffers.
    kByCq = 1 << 2,     // The CQ does not give QP numbers, so `queue` is its handle.
  };

  static constexpr Kind RefusalOf(Kind post) { return static_cast<Kind>(kSendRefused + post); }
  static constexpr Kind CompletionOf(Status status, bool received) {
    if (status == Status::kSuccess) return received ? kReceiveCompleted : kSendCompleted;
    return status == Status::kFlushed ? kFlushed : kFailed;
  }

  Kind kind{};
  uint8_t flags = 0;
  uint16_t error = 0;
  uint32_t queue = 0;  // The number of a QP, or the handle of an SRQ.
  uint64_t wr_id = 0;
  uint64_t address = 0;
  uint32_t length = 0;
  uint32_t key = 0;
  // Of the request that was refused.
  uint32_t sges = 0;
  uint32_t inline_bytes = 0;
};

// In one message. A request with all its SGEs fits.
inline constexpr size_t kMostNotes = 48;

}  // namespace vrnic::abi
