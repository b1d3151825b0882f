#include "clients/cli/recording.h"

#include <fcntl.h>

#include "clients/cli/timeline.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

std::string LossLine(uint64_t lost, TraceFormat format) {
  if (format == TraceFormat::kText) return absl::StrFormat("lost %d records\n", lost);
  return Json{{"kind", "lost"}, {"count", lost}}.dump() + "\n";
}

}  // namespace

absl::StatusOr<Output> Output::Open(const std::string& name) {
  Output output;
  output.name_ = name == "-" ? "the output" : name;
  // Only its owner may read it, since it has the programs' data and keys.
  output.fd_.Reset(name == "-"
                       ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                       : open(name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!output.fd_.valid()) return SystemError("cannot write " + output.name_);
  return output;
}

absl::Status Output::Write(const std::string& bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd_.get(), &bytes[done], bytes.size() - done));
    if (written < 0) return SystemError("cannot write " + name_);
    done += written;
  }
  return absl::OkStatus();
}

absl::Status WriteTrace(const Observation<v1::TraceResponse>& trace, const Output& output,
                        TraceFormat format, uint64_t most) {
  const bool is_timeline = format == TraceFormat::kTimeline;
  Timeline timeline;
  uint64_t left = most != 0 ? most : UINT64_MAX;
  uint64_t lost = 0;
  absl::Status status = output.Write(is_timeline ? Timeline::Begin() : "");
  while (status.ok() && left != 0) {
    const absl::StatusOr<std::optional<v1::TraceResponse>> next = trace.Next();
    status = next.status();
    if (!next.ok() || !*next) break;
    std::string text;
    for (const v1::TraceRecord& record : (*next)->records()) {
      text += is_timeline                    ? timeline.Add(record)
              : format == TraceFormat::kText ? Line(record) + "\n"
                                             : Record(record).dump() + "\n";
      if (--left == 0) break;
    }
    if (const uint64_t more = (*next)->lost(); more != 0 && left != 0) {
      lost += more;
      text += is_timeline ? timeline.AddLoss(more) : LossLine(more, format);
    }
    status = output.Write(text);
  }
  if (is_timeline) status.Update(output.Write(timeline.End()));
  if (lost != 0) {
    absl::FPrintF(
        stderr, "vrnic: the trace lost %d records, which came faster than they were read\n", lost);
  }
  return status;
}

absl::Status WriteCapture(const Observation<v1::CaptureResponse>& capture, const Output& output) {
  uint64_t packets = 0;
  uint64_t lost = 0;
  while (true) {
    VRNIC_ASSIGN_OR_RETURN(const std::optional<v1::CaptureResponse> next, capture.Next());
    if (!next) break;
    VRNIC_RETURN_IF_ERROR(output.Write(next->pcap()));
    packets += next->packets();
    lost += next->lost();
  }
  if (lost != 0) {
    absl::FPrintF(
        stderr,
        "vrnic: the capture has %d packets, and lost %d, which came faster than they were read\n",
        packets, lost);
  }
  return absl::OkStatus();
}

}  // namespace vrnic::cli
