#include "clients/cli/run_watch.h"

#include <csignal>

#include "clients/cli/observations.h"
#include "clients/cli/recording.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

TraceFormat FormatForName(const std::string& name) {
  if (name.ends_with(".json")) return TraceFormat::kTimeline;
  return name.ends_with(".jsonl") ? TraceFormat::kJsonLines : TraceFormat::kText;
}

}  // namespace

RunWatch::RunWatch(const Admin& admin, uint64_t run) : observe_(admin) { scope_.set_run(run); }

template <typename Response, typename Write>
void RunWatch::Record(Observation<Response> observation, Write write) {
  stoppers_.emplace_back([observation] { observation.Stop().IgnoreError(); });
  recordings_.push_back(std::async(std::launch::async, [observation, write = std::move(write)] {
    // A reader that goes away must not end the command.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    return write(observation);
  }));
}

absl::StatusOr<std::unique_ptr<RunWatch>> RunWatch::Start(const Admin& admin, uint64_t run,
                                                          const WatchOptions& options) {
  if (!options.capture.empty() && options.capture == options.trace) {
    return Error(EINVAL, "--capture and --trace cannot both write to %s", options.trace);
  }
  auto watch = std::make_unique<RunWatch>(admin, run);
  if (options.check != WatchOptions::Check::kOff) {
    v1::CheckRequest request;
    request.set_run(run);
    VRNIC_ASSIGN_OR_RETURN(watch->check_, watch->observe_.Check(request));
    watch->strict_ = options.check == WatchOptions::Check::kStrict;
  }
  if (!options.capture.empty()) {
    v1::CaptureRequest request;
    *request.mutable_scope() = watch->scope_;
    VRNIC_ASSIGN_OR_RETURN(Output output, Output::Open(options.capture));
    VRNIC_ASSIGN_OR_RETURN(const auto capture, watch->observe_.Capture(request));
    watch->Record(capture, [output = std::move(output)](const auto& stream) {
      return WriteCapture(stream, output);
    });
  }
  if (!options.trace.empty()) {
    v1::TraceRequest request;
    *request.mutable_scope() = watch->scope_;
    VRNIC_ASSIGN_OR_RETURN(Output output, Output::Open(options.trace));
    VRNIC_ASSIGN_OR_RETURN(const auto trace, watch->observe_.Trace(request));
    watch->Record(trace, [output = std::move(output), format = FormatForName(options.trace)](
                             const auto& stream) { return WriteTrace(stream, output, format); });
  }
  // The command's own output must not get into the stream.
  if (options.capture == "-" || options.trace == "-") dup2(STDERR_FILENO, STDOUT_FILENO);
  return watch;
}

absl::StatusOr<int> RunWatch::Finish(int status) {
  StopAll();
  const absl::StatusOr<bool> failed = ReportFindings();
  absl::Status trouble = failed.status();
  for (std::future<absl::Status>& recording : recordings_) trouble.Update(recording.get());
  if (status == 0) {
    VRNIC_RETURN_IF_ERROR(trouble);
    return *failed ? kExitCheckFailed : 0;
  }
  if (!trouble.ok()) absl::FPrintF(stderr, "vrnic: %s\n", trouble.message());
  // The daemon may have gone, or be another user's.
  if (const auto explanations = observe_.Explanations(scope_); explanations.ok()) {
    fputs(Summary(*explanations).c_str(), stderr);
  }
  return status;
}

void RunWatch::StopAll() {
  for (const std::function<void()>& stop : std::exchange(stoppers_, {})) stop();
}

absl::StatusOr<bool> RunWatch::ReportFindings() const {
  if (!check_) return false;
  // A daemon that has stopped has sent its findings already.
  check_->Stop().IgnoreError();
  VRNIC_ASSIGN_OR_RETURN(const std::optional<v1::CheckResponse> last, check_->Next());
  if (!last) return Error(EIO, "vrnicd ended the check without its findings");
  const Verdict verdict =
      Judge(std::vector(last->findings().begin(), last->findings().end()), strict_);
  fputs(verdict.report.c_str(), stderr);
  return verdict.failed;
}

}  // namespace vrnic::cli
