// Writes a trace or a capture to a file, as it comes.
#pragma once

#include <cstdint>
#include <string>

#include "clients/cpp/observe.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::cli {

class Output {
 public:
  // Makes or empties the file. "-" is stdout.
  static absl::StatusOr<Output> Open(const std::string& name);

  absl::Status Write(const std::string& bytes) const;

 private:
  std::string name_;
  ipc::UniqueFd fd_;
};

enum class TraceFormat : uint8_t { kText, kJsonLines, kTimeline };

// Each returns once the stream has ended, or after `most` records if that is not 0. A loss is told
// on stderr.
absl::Status WriteTrace(const Observation<v1::TraceResponse>& trace, const Output& output,
                        TraceFormat format, uint64_t most = 0);
absl::Status WriteCapture(const Observation<v1::CaptureResponse>& capture, const Output& output);

}  // namespace vrnic::cli
