// Tells the daemon of posts and polls, while it is checking this client. Internal to libvrnic.
#pragma once

#include <span>

#include "clients/cpp/work_queue.h"
#include "proto/abi/notes.h"

namespace vrnic::internal {

// Posts to `queue`, which is of the QP with that `number`; or, for kSharedReceive, is the SRQ with
// that handle.
absl::Status Post(OpenDevice& context, WorkQueue& queue, uint32_t number,
                  std::span<const SendRequest> requests);
absl::Status Post(OpenDevice& context, WorkQueue& queue, uint32_t number,
                  std::span<const ReceiveRequest> requests, abi::Note::Kind kind);

void NarratePolled(OpenDevice& context, std::span<const Completion> completions);

}  // namespace vrnic::internal
