// The `vrnic` command line. docs/cli.md is its manual.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "clients/cli/changes.h"
#include "clients/cli/completion.h"
#include "clients/cli/connection.h"
#include "clients/cli/deployment_commands.h"
#include "clients/cli/doctor.h"
#include "clients/cli/environment.h"
#include "clients/cli/examples.h"
#include "clients/cli/inspect.h"
#include "clients/cli/models.h"
#include "clients/cli/observe_commands.h"
#include "clients/cli/run.h"
#include "clients/cli/top.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

constexpr int kExitRunFailure = 125;  // As env and timeout do, apart from a command's own codes.

// Lets the options of `vrnic` itself stand after any subcommand but `run`.
void AcceptGlobalOptions(CLI::App& parent) {
  for (CLI::App* command : parent.get_subcommands({})) {
    if (command->get_name() != "run") AcceptGlobalOptions(*command->fallthrough());
  }
}

absl::StatusOr<std::string> DescribeEnvironment(bool json) {
  VRNIC_ASSIGN_OR_RETURN(const std::string runtime_dir, PrepareRuntimeDir());
  VRNIC_ASSIGN_OR_RETURN(const Variables variables, ClientVariables(runtime_dir));
  if (!json) return ShellExports(variables);
  Json record;
  for (const auto& [name, value] : variables) record[name] = value;
  return FormatJson(record);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "vrnic " VRNIC_VERSION);
    app_.require_subcommand(1);
    AddServerOptions(app_);
    AddRun();
    AddQuery(app_, "env", "Print the variables that put a shell's programs on vrnic",
             [this] { return DescribeEnvironment(json_); });
    AddDoctor();
    AddModel();
    const auto done = [this](const absl::Status& status) {
      exit_status_ = status.ok() ? 0 : Complain(status);
    };
    AddTopCommand(app_, done);
    AddObserveCommands(app_, done);
    const AddAnswer add = [this](CLI::App& parent, const std::string& name,
                                 const std::string& description, const Answer& answer) {
      return AddQuery(parent, name, description, [this, answer] { return answer(json_); });
    };
    AddInspectCommands(app_, add);
    AddChangeCommands(app_, add);
    AddFaultCommands(app_, add);
    AddDeploymentCommands(app_, done);
    AddCompletion();
    AddExamples(app_);
    AcceptGlobalOptions(app_);
  }

  int Execute(std::span<char*> arguments) {
    // What follows `--` is the command's. CLI11 would take "[a,b]" there for a list of its own.
    const auto dashes = std::ranges::find(arguments, std::string_view("--"));
    if (dashes != arguments.end()) run_.command.assign(dashes + 1, arguments.end());
    try {
      app_.parse(dashes - arguments.begin(), arguments.data());
    } catch (const CLI::ParseError& error) {
      // CLI11 takes a mistyped subcommand for a missing one.
      const std::vector<std::string> unknown = app_.remaining(/*recurse=*/true);
      const bool mistyped = error.get_name() == "RequiredError" && !unknown.empty();
      return (mistyped ? app_.exit(CLI::ExtrasError(unknown)) : app_.exit(error)) == 0 ? 0
                                                                                       : kExitUsage;
    }
    return exit_status_;
  }

 private:
  void AddRun() {
    CLI::App* run = app_.add_subcommand("run", "Run a command on vrnic's devices");
    run->footer("The command follows two dashes: vrnic run [OPTIONS] -- COMMAND...");
    run->add_flag("--private", run_.private_daemon, "Start a daemon for this command alone");
    run->add_option("--model", run_.daemon.models, "Add a device, such as mlx5 or mlx5:ports=2")
        ->type_name("SPEC")
        ->allow_extra_args(false);
    run->add_option("--config", run_.daemon.config, "The daemon's configuration, in YAML")
        ->type_name("FILE")
        ->transform([](const std::string& path) {
          return path.empty() ? path : std::filesystem::absolute(path).string();
        });
    run->add_option("--shards", run_.daemon.shards, "Run the devices on this many threads")
        ->type_name("N")
        ->check(CLI::PositiveNumber);
    run->add_flag("--wire", run_.daemon.wire, "Reach other machines, with RoCEv2 and iWARP");
    run->add_option("--http", run_.daemon.http, "Serve the dashboard and /metrics there")
        ->type_name("HOST:PORT");
    AddFaultOptions(*run, run_.faults);
    AddWatchOptions(*run, run_.watch);
    run->allow_extras();
    run->callback([this, run] {
      if (run_.command.empty()) {
        throw CLI::ValidationError("run", "give the command after `--`: vrnic run -- COMMAND...");
      }
      if (!run->remaining().empty()) throw CLI::ExtrasError(run->remaining());
      if (std::ranges::count(app_.parse_order(), app_.get_option("--server")) != 0) {
        throw CLI::ValidationError("run",
                                   "programs run on a daemon of this machine, not on --server");
      }
      const absl::StatusOr<int> status = Run(run_);
      if (!status.ok()) Complain(status.status());
      exit_status_ = status.value_or(kExitRunFailure);
    });
  }

  CLI::App* AddQuery(CLI::App& parent, const std::string& name, const std::string& description,
                     const std::function<absl::StatusOr<std::string>()>& answer) {
    CLI::App* query = parent.add_subcommand(name, description);
    query->add_flag("--json", json_, "Print JSON");
    query->callback([this, answer] { exit_status_ = Print(answer()); });
    return query;
  }

  void AddDoctor() {
    CLI::App* doctor = app_.add_subcommand("doctor", "Check the set-up, and say how to mend it");
    doctor->add_flag("--json", json_, "Print JSON");
    doctor->callback([this] {
      const char* probed = getenv(kProbeVariable);
      exit_status_ = probed != nullptr ? ProbeDevice(probed) : Doctor(json_);
    });
  }

  void AddCompletion() {
    app_.add_subcommand("completion", "Print a script that completes vrnic's commands")
        ->require_subcommand(1)
        ->add_subcommand("bash", "For bash")
        ->callback([this] { exit_status_ = Print(BashCompletion(app_)); });
  }

  void AddModel() {
    CLI::App* model = app_.add_subcommand("model", "The cards that vrnic can emulate");
    model->require_subcommand(1);
    AddQuery(*model, "list", "Compare their features and limits",
             [this] { return ListModels(json_); });
    AddQuery(*model, "show", "Show one", [this] { return ShowModel(spec_, json_); })
        ->add_option("SPEC", spec_, "Such as mlx5 or mlx5:max_qp=64")
        ->required();
  }

  CLI::App app_{"RDMA NICs for any Linux process", "vrnic"};
  RunOptions run_;
  bool json_ = false;
  std::string spec_;
  int exit_status_ = 0;
};

}  // namespace
}  // namespace vrnic::cli

int main(int argc, char** argv) {
  return vrnic::cli::CommandLine().Execute({argv, static_cast<size_t>(argc)});
}
