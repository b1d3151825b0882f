#include "daemon/control/fault_service.h"

#include "daemon/control/services.h"
#include "vrnic/v1/faults.grpc.pb.h"
#include "vrnic/v1/verbs.pb.h"

namespace vrnic::daemon {
namespace {

absl::StatusOr<FaultHost::Order> OrderOf(const v1::NewFault& fault) {
  constexpr int64_t kLatestSeconds = int64_t{366} * 24 * 3600;
  const auto time_of = [](const google::protobuf::Duration& time) -> Duration {
    return std::chrono::seconds(std::clamp(time.seconds(), int64_t{-10}, kLatestSeconds + 10)) +
           std::chrono::nanoseconds(time.nanos());
  };
  FaultHost::Order order{fault.spec(), time_of(fault.at()), std::nullopt, fault.origin()};
  if (fault.has_until()) order.until = time_of(fault.until());
  const std::string& where = fault.origin().empty() ? fault.spec() : fault.origin();
  if (order.at < Duration() ||
      std::max(order.at, order.until.value_or(order.at)) > std::chrono::seconds(kLatestSeconds)) {
    return Error(EINVAL, "%s: `at` and `until` must be from 0 to a year", where);
  }
  if (order.until && order.until <= order.at) {
    return Error(EINVAL, "%s: `until` must be later than `at`; both count from the start", where);
  }
  return order;
}

class FaultsService final : public v1::Faults::Service {
 public:
  explicit FaultsService(FaultHost& host) : host_(host) {}

  grpc::Status AddFaults(grpc::ServerContext* call, const v1::AddFaultsRequest* request,
                         v1::ListFaultsResponse* response) override {
    return Answer(*call, Add(*request), *response);
  }

  grpc::Status ListFaults(grpc::ServerContext* call, const v1::ListFaultsRequest* /*request*/,
                          v1::ListFaultsResponse* response) override {
    return Answer(*call, host_.All(), *response);
  }

  grpc::Status ClearFaults(grpc::ServerContext* call, const v1::ClearFaultsRequest* request,
                           v1::ListFaultsResponse* response) override {
    return Answer(*call, host_.Clear({request->ids().begin(), request->ids().end()}), *response);
  }

 private:
  absl::StatusOr<InjectedFaults> Add(const v1::AddFaultsRequest& request) {
    std::vector<FaultHost::Order> orders;
    for (const v1::NewFault& fault : request.faults()) {
      VRNIC_ASSIGN_OR_RETURN(orders.emplace_back(), OrderOf(fault));
    }
    return host_.Add(orders, request.run(), request.owner());
  }

  static grpc::Status Answer(grpc::ServerContext& call,
                             const absl::StatusOr<InjectedFaults>& faults,
                             v1::ListFaultsResponse& response) {
    if (faults.ok()) DescribeFaults(*faults, response);
    return Finish(call, faults.status());
  }

  FaultHost& host_;
};

// The device and the QP that a call is about, as far as its request names any that exist.
struct CallTarget {
  const DeviceDescription* device = nullptr;
  std::optional<Qpn> qp;
};

CallTarget TargetOfCall(Client& client, const Devices& devices, std::string_view verb,
                        const google::protobuf::Message& request) {
  if (const auto* open = dynamic_cast<const v1::OpenContextRequest*>(&request)) {
    for (const auto& device : devices) {
      if (device->description().name == open->device()) return {&device->description()};
    }
  }
  const auto number = [&](const char* name) {
    const auto* field = request.GetDescriptor()->FindFieldByName(name);
    return field != nullptr ? request.GetReflection()->GetUInt32(request, field) : 0;
  };
  const absl::StatusOr<HeldContext> held = client.Hold(number("context"), Client::Purpose::kFree);
  if (!held.ok()) return {};
  CallTarget target{&held->context.device().description()};
  if (!VerbTakesQp(verb)) return target;
  if (const auto qp = held->context.Find<QueuePair>(number("handle")); qp.ok()) {
    target.qp = (*qp)->number();
  }
  return target;
}

}  // namespace

std::unique_ptr<grpc::Service> MakeFaultsService(FaultHost& host) {
  return std::make_unique<FaultsService>(host);
}

void DescribeFaults(const InjectedFaults& faults, v1::ListFaultsResponse& response) {
  constexpr v1::FaultState kStates[] = {v1::FAULT_STATE_SCHEDULED, v1::FAULT_STATE_ACTIVE,
                                        v1::FAULT_STATE_ENDED};
  for (const std::shared_ptr<InjectedFault>& fault : faults) {
    v1::Fault& record = *response.add_faults();
    record.set_id(fault->id());
    record.set_spec(fault->spec().text);
    record.set_kind(std::string(fault->spec().rule->word));
    record.set_state(kStates[static_cast<size_t>(fault->StateAt(Clock::now()))]);
    record.set_hits(fault->hits());
    record.set_seen(fault->seen());
    record.set_run(fault->run());
  }
}

absl::Status InjectedRefusal(FaultHost& host, Client& client, std::string_view method,
                             const google::protobuf::Message& request) {
  const InjectedFaults faults = host.All();
  if (faults.empty()) return absl::OkStatus();
  const auto* verb = std::ranges::find(kVerbWords, method, &FaultWord<std::string_view>::meaning);
  if (verb == std::end(kVerbWords)) return absl::OkStatus();
  // No traffic can reach a new device's programs before one of them opens it.
  if (verb->word == "open_device") host.ArmNewDevices();

  for (const std::shared_ptr<InjectedFault>& fault : faults) {
    const FaultSpec& spec = fault->spec();
    if (spec.verb != verb->word) continue;
    const Devices devices = client.devices();
    const CallTarget target = TargetOfCall(client, devices, verb->word, request);
    const bool on_device =
        spec.device.empty() || (target.device != nullptr && fault->Concerns(*target.device));
    if (on_device && fault->Covers({&client.identity(), target.qp}) && fault->Draw(Clock::now())) {
      return Error(spec.error, "fault %d was injected: %s", fault->id(), spec.text);
    }
  }
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
