// Tells the lab what a client's calls have done, and what the client says of those that never reach
// the daemon.
#pragma once

#include <google/protobuf/message.h>

#include <span>
#include <string_view>

#include "daemon/control/client.h"

namespace vrnic::daemon {

// Runs the handler of `method`, such as "Verbs.CreateQp", with the client's call lock held.
absl::Status RunObserved(Client& client, std::string_view method,
                         const google::protobuf::Message& request,
                         const google::protobuf::Message& response,
                         absl::FunctionRef<absl::Status()> handler);

// The attach socket's kNotes and kRefusal. They take the call lock.
absl::Status HearNotes(Client& client, uint32_t context, std::span<const std::byte> body);
absl::Status HearRefusal(Client& client, uint32_t error, std::span<const std::byte> body);

}  // namespace vrnic::daemon
