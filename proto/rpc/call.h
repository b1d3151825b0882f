// What every call of the API has in common: its metadata, and how an errno travels.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace vrnic::v1 {

inline constexpr char kTokenMetadata[] = "vrnic-token";
inline constexpr char kRequestMetadata[] = "vrnic-request";
inline constexpr char kErrnoMetadata[] = "vrnic-errno";

// A channel to the daemon of a runtime folder.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& runtime_dir);

// Debian's Abseil looks for deadlocks whenever gRPC takes a mutex. This stops that for the whole
// process, so it is for vrnic's own programs.
void SpareMutexChecks();

// By when a call that begins now must be answered.
std::chrono::system_clock::time_point DeadlineOfCall();

// Gives a call its deadline, and its token unless that is empty.
void PrepareCall(grpc::ClientContext& call, const std::string& token);

// The outcome of a finished call, with its errno.
absl::Status OutcomeOf(const grpc::ClientContext& call, const grpc::Status& status);

}  // namespace vrnic::v1
