// What `vrnic run` observes of its command: --check, --capture, --trace, and the summary of a
// failure.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "clients/cpp/observe.h"

namespace vrnic::cli {

struct WatchOptions {
  enum class Check : uint8_t { kOff, kOn, kStrict };

  Check check{};
  std::string capture;
  std::string trace;
};

// The status of a command that has succeeded, but failed its checks.
inline constexpr int kExitCheckFailed = 123;

class RunWatch {
 public:
  // Everything is in force once this returns.
  static absl::StatusOr<std::unique_ptr<RunWatch>> Start(const Admin& admin, uint64_t run,
                                                         const WatchOptions& options);
  RunWatch(const Admin& admin, uint64_t run);
  ~RunWatch() { StopAll(); }

  // Reports on stderr, and turns the command's exit status into that of `vrnic run`. An error
  // means that a command which succeeded was not watched to its end.
  absl::StatusOr<int> Finish(int status);

 private:
  template <typename Response, typename Write>
  void Record(Observation<Response> observation, Write write);
  void StopAll();
  // Whether the checks have failed.
  absl::StatusOr<bool> ReportFindings() const;

  Observe observe_;
  v1::Scope scope_;
  bool strict_ = false;
  std::optional<Observation<v1::CheckResponse>> check_;
  std::vector<std::function<void()>> stoppers_;
  std::vector<std::future<absl::Status>> recordings_;
};

}  // namespace vrnic::cli
