// Explanations, traces, captures and checks. proto/vrnic/v1/observe.proto explains the messages.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "clients/cpp/admin.h"
#include "vrnic/v1/observe.pb.h"

namespace vrnic {

// A stream that is in force. Its copies share it, and it is cancelled when the last has gone.
template <typename Response>
class Observation {
 public:
  // Waits for the next message. Nothing once the stream has ended. For one thread at a time.
  absl::StatusOr<std::optional<Response>> Next() const;
  // Has the stream end, after what is left. For any thread.
  absl::Status Stop() const;

 private:
  friend class Observe;
  struct Call;

  std::shared_ptr<Call> call_;
};

// Safe to use from many threads.
class Observe {
 public:
  explicit Observe(const Admin& admin);

  // The latest `limit`, the oldest first; with 0, all that are kept.
  absl::StatusOr<std::vector<v1::Explanation>> Explanations(const v1::Scope& scope = {},
                                                            uint32_t limit = 0) const;
  absl::StatusOr<Observation<v1::TraceResponse>> Trace(const v1::TraceRequest& request = {}) const;
  absl::StatusOr<Observation<v1::CaptureResponse>> Capture(
      const v1::CaptureRequest& request = {}) const;
  absl::StatusOr<Observation<v1::CheckResponse>> Check(const v1::CheckRequest& request = {}) const;

 private:
  struct Service;

  template <typename Response, typename Method, typename Request>
  absl::StatusOr<Observation<Response>> Start(Method method, const Request& request) const;

  std::shared_ptr<Service> service_;
};

}  // namespace vrnic
