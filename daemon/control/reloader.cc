#include "daemon/control/reloader.h"

#include <google/protobuf/stubs/common.h>

#include "absl/strings/escaping.h"

namespace vrnic::daemon {
namespace {

absl::Status TakeNewSettings(Reloader& daemon) {
  VRNIC_ASSIGN_OR_RETURN(const Settings fresh, daemon.source.Load());
  VRNIC_RETURN_IF_ERROR(CheckReloadable(daemon.running, fresh));
  // Listening anew waits for remote calls, which may be waiting to change devices. So it cannot be
  // one step with Configure, and such a call can still make that fail.
  VRNIC_RETURN_IF_ERROR(daemon.devices.Check(fresh.devices));
  VRNIC_RETURN_IF_ERROR(daemon.rpc.Listen(fresh.remote));
  if (absl::Status status = daemon.devices.Configure(fresh.devices); !status.ok()) {
    daemon.rpc.Listen(daemon.running.remote).IgnoreError();
    return status;
  }
  daemon.running = fresh;
  daemon.clients.SetQuotas(fresh.quotas);
  AdjustLogging(fresh.log);
  return absl::OkStatus();
}

}  // namespace

void Reloader::Reload() {
  const absl::Status outcome = TakeNewSettings(*this);
  ServerStatus::Facts facts = status.Get();
  ++facts.reloads;
  facts.reload_error = std::string(outcome.message());
  // It may quote the file, and nobody could parse an answer with a string that is not UTF-8.
  if (!google::protobuf::internal::IsStructurallyValidUTF8(facts.reload_error)) {
    facts.reload_error = absl::CHexEscape(facts.reload_error);
  }
  facts.listen_address = rpc.listen_address();
  status.Set(facts);
  if (outcome.ok()) {
    LogEvent(LogLevel::kInfo, "reloaded", "reloaded the configuration");
  } else {
    LogEvent(LogLevel::kError, "reload_refused", "kept the running configuration",
             {{"error", facts.reload_error}});
  }
}

}  // namespace vrnic::daemon
