#include "daemon/control/client_calls.h"

#include <spdlog/spdlog.h>

#include "daemon/control/fault_service.h"
#include "daemon/control/log.h"
#include "daemon/control/observed_calls.h"
#include "daemon/lab/names.h"

namespace vrnic::daemon {

const ClientCalls::Method* ClientCalls::Find(std::string_view path) const {
  const auto found = methods_.find(path);
  return found == methods_.end() ? nullptr : &found->second;
}

absl::Status ClientCalls::Run(Client& client, const Method& method, const std::string& number,
                              const Message& request, Message& response) {
  RememberedCall& last = client.last_call();
  if (!number.empty() && last.number == number && last.method == method.name) {
    response.ParseFromString(last.response);
    return last.status;
  }
  const Instant started = Clock::now();
  absl::Status status = RunObserved(client, method.name, request, response, [&] {
    VRNIC_RETURN_IF_ERROR(InjectedRefusal(faults_, client, method.name, request));
    return method.handler(client, request, response);
  });
  const std::string_view verb = NameOfVerb(method.name);
  clients_.verb_times().Add(verb, Clock::now() - started, !status.ok());
  if (!status.ok()) {
    spdlog::debug("client {}: {} refused: {}", client.identity().id, verb,
                  std::string(status.message()));
  }
  if (client.account().NewlyRefused()) {
    LogEvent(LogLevel::kWarning, "quota_reached", std::string(status.message()),
             {{"client", client.identity().id}, {"name", client.identity().name}});
  }
  if (!number.empty()) {
    last = {number, std::string(method.name), status, response.SerializeAsString()};
  }
  return status;
}

}  // namespace vrnic::daemon
