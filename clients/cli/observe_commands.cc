#include "clients/cli/observe_commands.h"

#include <csignal>
#include <thread>

#include "clients/cli/connection.h"
#include "clients/cli/inspect.h"
#include "clients/cli/observations.h"
#include "clients/cli/recording.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

struct ObserveArguments {
  v1::Scope Scope() const {
    v1::Scope scope;
    scope.set_device(device);
    scope.set_client(client);
    scope.set_qp(qp);
    return scope;
  }

  std::string device;
  uint32_t client = 0;
  uint32_t qp = 0;
  bool json = false;
  uint32_t count = 0;
  std::string file;
  std::vector<std::string> kinds;
  std::vector<std::string> names;
  bool only_failures = false;
  uint32_t snap_length = 0;
};

std::map<std::string, v1::TraceRecord::Kind> TraceKinds() {
  std::map<std::string, v1::TraceRecord::Kind> kinds;
  for (int number = v1::TraceRecord::KIND_VERB; number <= v1::TraceRecord::Kind_MAX; ++number) {
    const auto kind = static_cast<v1::TraceRecord::Kind>(number);
    kinds[WordFor(kind)] = kind;
  }
  return kinds;
}

// It must come before gRPC starts its threads.
sigset_t HoldInterrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// The first signal ends the stream in good order, and a second ends the process.
template <typename Response>
void StopOnSignal(const Observation<Response>& observation, const sigset_t& signals,
                  const char* doing) {
  std::thread([observation, signals] {
    int signal = 0;
    sigwait(&signals, &signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    observation.Stop().IgnoreError();
    while (true) pause();
  }).detach();
  absl::FPrintF(stderr, "vrnic: %s; Ctrl-C ends it\n", doing);
}

absl::Status ExplainCommand(const ObserveArguments& arguments) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const auto explanations,
                         Observe(admin).Explanations(arguments.Scope(), arguments.count));
  Json records = Json::array();
  std::string lines;
  for (const v1::Explanation& explanation : explanations) {
    records.push_back(Record(explanation));
    lines += TimeOfDay(explanation.time_ns()) + " " + Line(explanation) + "\n";
  }
  VRNIC_ASSIGN_OR_RETURN(const Output output, Output::Open("-"));
  return output.Write(arguments.json ? FormatJson(records) : lines);
}

absl::Status TraceCommand(const ObserveArguments& arguments) {
  v1::TraceRequest request;
  *request.mutable_scope() = arguments.Scope();
  for (const std::string& kind : arguments.kinds) request.add_kinds(TraceKinds().at(kind));
  for (const std::string& name : arguments.names) request.add_names(name);
  request.set_only_failures(arguments.only_failures);
  const TraceFormat format = !arguments.file.empty() ? TraceFormat::kTimeline
                             : arguments.json        ? TraceFormat::kJsonLines
                                                     : TraceFormat::kText;
  const sigset_t signals = HoldInterrupts();
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const auto trace, Observe(admin).Trace(request));
  VRNIC_ASSIGN_OR_RETURN(const Output output,
                         Output::Open(arguments.file.empty() ? "-" : arguments.file));
  StopOnSignal(trace, signals, "tracing");
  return WriteTrace(trace, output, format, arguments.count);
}

absl::Status CaptureCommand(const ObserveArguments& arguments) {
  const std::string file = arguments.file.empty() ? "-" : arguments.file;
  if (file == "-" && isatty(STDOUT_FILENO) != 0) {
    return Error(EINVAL, "pcap is not for a terminal: name a FILE, or pipe it to `tshark -r -`");
  }
  v1::CaptureRequest request;
  *request.mutable_scope() = arguments.Scope();
  request.set_snap_length(arguments.snap_length);
  const sigset_t signals = HoldInterrupts();
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const auto capture, Observe(admin).Capture(request));
  VRNIC_ASSIGN_OR_RETURN(const Output output, Output::Open(file));
  StopOnSignal(capture, signals, "capturing");
  return WriteCapture(capture, output);
}

}  // namespace

void AddObserveCommands(CLI::App& app, const std::function<void(const absl::Status&)>& done) {
  const auto arguments = std::make_shared<ObserveArguments>();
  const auto add = [&](const char* name, const char* description,
                       absl::Status (*command)(const ObserveArguments&), const char* examples) {
    CLI::App* added = app.add_subcommand(name, description);
    added->add_option("--device", arguments->device, "Only this name or id")->type_name("DEVICE");
    added->add_option("--client", arguments->client, "Only this id of `vrnic client list`")
        ->type_name("ID");
    added->add_option("--qp", arguments->qp, "Only QPs with this number")->type_name("QPN");
    added->footer(std::string("Examples:\n") + examples);
    added->callback([arguments, command, done] { done(command(*arguments)); });
    return added;
  };

  CLI::App* explain =
      add("explain", "Say why requests failed, verbs were refused and packets dropped",
          ExplainCommand, "  vrnic explain\n  vrnic explain --qp 0x100 --json");
  explain->add_option("--last", arguments->count, "Only the latest N")->type_name("N");
  explain->add_flag("--json", arguments->json, "Print JSON");

  CLI::App* trace = add("trace", "Follow verbs, work requests and completions", TraceCommand,
                        "  vrnic trace --kind request,completion --qp 0x100\n"
                        "  vrnic trace --failures --json\n  vrnic trace --timeline run.json");
  trace->add_option("--kind", arguments->kinds, "Only records of these kinds")
      ->delimiter(',')
      ->transform(CLI::IsMember(TraceKinds(), CLI::ignore_case));
  trace
      ->add_option("--name", arguments->names,
                   "Only these verbs, opcodes or events, such as reg_mr,WRITE")
      ->delimiter(',');
  trace->add_flag("--failures", arguments->only_failures, "Only what has gone wrong");
  trace->add_option("--count", arguments->count, "End after N records")->type_name("N");
  CLI::Option* json = trace->add_flag("--json", arguments->json, "Print a line of JSON for each");
  trace->add_option("--timeline", arguments->file, "Write a timeline for Perfetto instead")
      ->type_name("FILE")
      ->excludes(json);

  CLI::App* capture =
      add("capture", "Write packets as pcap, those inside the daemon too", CaptureCommand,
          "  vrnic capture rdma.pcap\n  vrnic capture --device mlx5_0 | wireshark -k -i -");
  capture->add_option("FILE", arguments->file, "By default, or with -, stdout");
  capture->add_option("--snap-length", arguments->snap_length, "Keep only the start of each frame")
      ->type_name("BYTES");
}

void AddWatchOptions(CLI::App& run, WatchOptions& options) {
  run.add_flag("--check{on}")
      ->description("Find bugs that a card lets pass; --check=strict fails on warnings too")
      ->each([&options](const std::string& value) {
        if (value != "on" && value != "strict") {
          throw CLI::ValidationError("\"" + value +
                                     "\" is no level: give --check or --check=strict");
        }
        options.check = value == "on" ? WatchOptions::Check::kOn : WatchOptions::Check::kStrict;
      });
  run.add_option("--capture", options.capture, "Write its packets as pcap; - is stdout")
      ->type_name("FILE");
  run.add_option("--trace", options.trace,
                 "Write its trace: a timeline to *.json, JSON lines to *.jsonl, or else text")
      ->type_name("FILE");
}

}  // namespace vrnic::cli
