#include "clients/cli/faults.h"

#include "absl/strings/ascii.h"
#include "clients/cli/connection.h"
#include "clients/cli/inspect.h"
#include "clients/cpp/scenario.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

using Faults = std::vector<v1::Fault>;

constexpr Column kFaultColumns[] = {
    {"ID", "/id"}, {"STATE", "/state"}, {"SEEN", "/seen"}, {"HITS", "/hits"}, {"SPEC", "/spec"}};

Json FaultRecord(const v1::Fault& fault) {
  return {{"id", fault.id()},
          {"spec", fault.spec()},
          {"kind", fault.kind()},
          {"state", EnumWord(v1::FaultState_Name(fault.state()), "FAULT_STATE_")},
          {"seen", fault.seen()},
          {"hits", fault.hits()},
          {"run", fault.run()}};
}

// Makes the call, and lays out the faults that it returns.
Answer WithFaults(const std::function<absl::StatusOr<Faults>(const Admin&)>& call) {
  return [call](bool json) -> absl::StatusOr<std::string> {
    VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
    VRNIC_ASSIGN_OR_RETURN(const Faults faults, call(admin));
    Json records = Json::array();
    for (const v1::Fault& fault : faults) records.push_back(FaultRecord(fault));
    return json ? FormatJson(records) : FormatTable(kFaultColumns, records);
  };
}

absl::StatusOr<v1::AddFaultsRequest> RequestOf(const FaultOptions& options) {
  v1::AddFaultsRequest request;
  for (const std::string& spec : options.specs) {
    // Protobuf carries only UTF-8.
    if (!std::ranges::all_of(spec, absl::ascii_isascii)) {
      return Error(EINVAL, "%s: a SPEC has only ASCII characters", spec);
    }
    request.add_faults()->set_spec(spec);
  }
  for (const std::string& path : options.scenarios) {
    VRNIC_ASSIGN_OR_RETURN(const std::vector<v1::NewFault> steps, ReadScenario(path));
    request.mutable_faults()->Add(steps.begin(), steps.end());
  }
  return request;
}

void AddScenarioOption(CLI::App& command, FaultOptions& options) {
  command.add_option("--scenario", options.scenarios, "Inject the timed faults of a YAML file")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

}  // namespace

void AddFaultCommands(CLI::App& app, const AddAnswer& add) {
  CLI::App* noun = app.add_subcommand("fault", "Injected faults");
  noun->require_subcommand(1);

  const auto options = std::make_shared<FaultOptions>();
  CLI::App* adding = add(*noun, "add", "Add all of these, or none",
                         WithFaults([options](const Admin& admin) -> absl::StatusOr<Faults> {
                           VRNIC_ASSIGN_OR_RETURN(const auto request, RequestOf(*options));
                           return admin.AddFaults(request);
                         }));
  adding->add_option("SPEC", options->specs, "KIND[:key=value,...]");
  AddScenarioOption(*adding, *options);
  adding->parse_complete_callback([options] {
    if (options->specs.empty() && options->scenarios.empty()) {
      throw CLI::RequiredError("SPEC or --scenario");
    }
  });
  adding->footer(
      "Examples:\n"
      "  vrnic fault add drop:rate=0.01,seed=7\n"
      "  vrnic fault add completion:status=RETRY_EXC_ERR,after=100,count=1\n"
      "  vrnic fault add port_down:device=mlx5_0,for=2s\n"
      "  vrnic fault add --scenario outage.yaml");

  add(*noun, "list", "List them, with their hits", WithFaults([](const Admin& admin) {
    return admin.ListFaults();
  }))->footer("Examples:\n  vrnic fault list --json");

  const auto ids = std::make_shared<std::vector<uint32_t>>();
  add(*noun, "clear", "End and forget them",
      WithFaults([ids](const Admin& admin) { return admin.ClearFaults(*ids); }))
      ->footer("Examples:\n  vrnic fault clear\n  vrnic fault clear 2 3")
      ->add_option("ID", *ids, "Only these");
}

void AddFaultOptions(CLI::App& run, FaultOptions& options) {
  run.add_option("--fault", options.specs, "Inject a fault, such as drop:rate=0.01")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  AddScenarioOption(run, options);
  run.add_flag("--require-hits", options.require_hits, "Fail if a fault never fires");
}

absl::StatusOr<RunFaults> RunFaults::Add(const FaultOptions& options, const DaemonLease& lease,
                                         uint64_t run) {
  RunFaults added;
  added.lease_ = &lease;
  added.require_hits_ = options.require_hits;
  VRNIC_ASSIGN_OR_RETURN(v1::AddFaultsRequest request, RequestOf(options));
  if (request.faults().empty()) return added;
  if (!lease.is_private()) {
    request.set_run(run);
    request.set_owner(lease.client());
  }
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect(lease.runtime_dir()));
  VRNIC_ASSIGN_OR_RETURN(const Faults faults, admin.AddFaults(request));
  for (const v1::Fault& fault : faults) added.ids_.push_back(fault.id());
  return added;
}

// The command may have cleared some, and on a private daemon those that it has added are its own.
absl::StatusOr<Faults> RunFaults::Clear() const {
  if (ids_.empty() && !lease_->is_private()) return Faults();
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect(lease_->runtime_dir()));
  if (lease_->is_private()) return admin.ClearFaults();
  VRNIC_ASSIGN_OR_RETURN(const Faults listed, admin.ListFaults());
  std::vector<uint32_t> left;
  for (const v1::Fault& fault : listed) {
    if (std::ranges::count(ids_, fault.id()) != 0) left.push_back(fault.id());
  }
  return left.empty() ? Faults() : admin.ClearFaults(left);
}

bool RunFaults::Finish() const {
  const absl::StatusOr<Faults> faults = Clear();
  if (!faults.ok()) {
    if (!ids_.empty() || require_hits_) {
      absl::FPrintF(stderr, "vrnic: cannot tell which faults fired: %s\n",
                    faults.status().message());
    }
    return !require_hits_;
  }
  bool all_fired = true;
  for (const v1::Fault& fault : *faults) {
    if (fault.hits() != 0) continue;
    all_fired = false;
    absl::FPrintF(stderr, "vrnic: the fault %s never fired: %s\n", fault.spec(),
                  fault.seen() == 0 ? "nothing matched it while it was active"
                                    : absl::StrFormat("it let all of %d pass", fault.seen()));
  }
  return all_fired || !require_hits_;
}

}  // namespace vrnic::cli
