#include <algorithm>
#include <thread>

#include "daemon/control/observe_records.h"
#include "daemon/control/services.h"
#include "vrnic/v1/observe.grpc.pb.h"

namespace vrnic::daemon {
namespace {

// Each has a thread, and may hold tens of megabytes.
constexpr size_t kMostStreams = 256;
// The datapath wakes no reader. They look this often.
constexpr Duration kStreamPeriod = std::chrono::milliseconds(10);
constexpr Duration kPatienceWithRun = std::chrono::seconds(2);

// Both keep a message well under the 4 MiB that gRPC's clients take by default.
constexpr int kRecordsPerMessage = 1024;
constexpr size_t kPcapBytesPerMessage = 1 << 20;

bool Deliver(const TraceReader::Batch& batch, grpc::ServerWriter<v1::TraceResponse>& writer) {
  v1::TraceResponse response;
  for (const TraceRecord& record : batch.records) {
    *response.add_records() = ToMessage(record);
    if (response.records_size() == kRecordsPerMessage &&
        !writer.Write(std::exchange(response, {}))) {
      return false;
    }
  }
  response.set_lost(batch.lost);
  return (response.records().empty() && batch.lost == 0) || writer.Write(response);
}

bool Deliver(const CaptureReader::Batch& batch, grpc::ServerWriter<v1::CaptureResponse>& writer) {
  v1::CaptureResponse response;
  for (size_t done = 0; done < batch.pcap.size(); done += kPcapBytesPerMessage) {
    response.set_pcap(batch.pcap.substr(done, kPcapBytesPerMessage));
    if (done + kPcapBytesPerMessage >= batch.pcap.size()) {
      response.set_packets(batch.packets);
      response.set_lost(batch.lost);
    }
    if (!writer.Write(response)) return false;
  }
  return true;
}

bool Deliver(const std::vector<Finding>& findings, grpc::ServerWriter<v1::CheckResponse>& writer) {
  v1::CheckResponse response;
  for (const Finding& finding : findings) *response.add_findings() = ToMessage(finding);
  return writer.Write(response);
}

class ObserveService final : public v1::Observe::Service {
 public:
  ObserveService(Inventory& inventory, ClientRegistry& clients)
      : inventory_(inventory), clients_(clients), observatory_(clients.observatory()) {}

  grpc::Status ListExplanations(grpc::ServerContext* call,
                                const v1::ListExplanationsRequest* request,
                                v1::ListExplanationsResponse* response) override {
    const absl::StatusOr<Scope> scope = ScopeOf(request->scope());
    if (scope.ok()) {
      *response = daemon::ListExplanations(observatory_.journal(), *scope,
                                           request->limit() != 0 ? request->limit() : SIZE_MAX);
    }
    return Finish(*call, scope.status());
  }

  grpc::Status Trace(grpc::ServerContext* call, const v1::TraceRequest* request,
                     grpc::ServerWriter<v1::TraceResponse>* writer) override {
    const absl::StatusOr<Scope> scope = ScopeOf(request->scope());
    if (!scope.ok()) return Finish(*call, scope.status());
    TraceReader reader{.scope = *scope,
                       .names = {request->names().begin(), request->names().end()},
                       .only_failures = request->only_failures()};
    for (const int kind : request->kinds()) {
      if (kind < v1::TraceRecord::KIND_VERB || kind > v1::TraceRecord::Kind_MAX) {
        return Finish(*call, Error(EINVAL, "%d is no kind of trace record", kind));
      }
      reader.kinds.push_back(static_cast<TraceRecord::Kind>(kind - 1));
    }
    return Serve(*call, *writer, observatory_.tracer(), reader, scope->run);
  }

  grpc::Status Capture(grpc::ServerContext* call, const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::CaptureResponse>* writer) override {
    const absl::StatusOr<Scope> scope = ScopeOf(request->scope());
    if (!scope.ok()) return Finish(*call, scope.status());
    const uint32_t snap = request->snap_length();
    CaptureReader reader(*scope, snap != 0 ? std::min(snap, kLongestFrame) : kLongestFrame);
    return Serve(*call, *writer, observatory_.capturer(), reader, scope->run);
  }

  grpc::Status Check(grpc::ServerContext* call, const v1::CheckRequest* request,
                     grpc::ServerWriter<v1::CheckResponse>* writer) override {
    CheckReader reader({.run = request->run()});
    return Serve(*call, *writer, observatory_.checks(), reader, request->run());
  }

  grpc::Status Stop(grpc::ServerContext* call, const v1::StopRequest* request,
                    v1::StopResponse* /*response*/) override {
    const std::lock_guard lock(mutex_);
    const auto found = stopped_at_.find(request->stream());
    if (found == stopped_at_.end()) {
      return Finish(*call, Error(ENOENT, "there is no stream %d", request->stream()));
    }
    found->second = std::min(found->second, Clock::now());
    return grpc::Status::OK;
  }

 private:
  absl::StatusOr<Scope> ScopeOf(const v1::Scope& given) const {
    Scope scope{.client = given.client(), .qp = given.qp(), .run = given.run()};
    if (given.device().empty()) return scope;
    VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory_.Select(given.device()));
    for (const auto& device : devices) scope.devices.push_back(device->description().id);
    return scope;
  }

  template <typename Response, typename Reader>
  grpc::Status Serve(grpc::ServerContext& call, grpc::ServerWriter<Response>& writer,
                     Audience<Reader>& audience, Reader& reader, uint64_t run) {
    const absl::StatusOr<uint64_t> stream = Open();
    if (!stream.ok()) return Finish(call, stream.status());
    typename Audience<Reader>::Seat seat(audience, reader);
    Response first;
    first.set_stream(*stream);
    for (bool going = writer.Write(first); going && !call.IsCancelled();) {
      std::this_thread::sleep_for(kStreamPeriod);
      going = !IsOver(*stream, run);
      // Findings fold until the end.
      if (going && std::is_same_v<Reader, CheckReader>) continue;
      going = Deliver(seat.Take(), writer) && going;
    }
    const std::lock_guard lock(mutex_);
    stopped_at_.erase(*stream);
    return grpc::Status::OK;
  }

  absl::StatusOr<uint64_t> Open() {
    const std::lock_guard lock(mutex_);
    if (stopped_at_.size() == kMostStreams) {
      return Error(EBUSY, "vrnicd serves at most %d traces, captures and checks", kMostStreams);
    }
    stopped_at_[++streams_opened_] = kNever;
    return streams_opened_;
  }

  // A process has ended a little before the daemon has freed what it left.
  bool IsOver(uint64_t stream, uint64_t run) {
    if (observatory_.closed()) return true;
    std::unique_lock lock(mutex_);
    const Instant stopped = stopped_at_.at(stream);
    lock.unlock();
    if (stopped == kNever) return false;
    const auto within = [run](const auto& client) { return client->identity().Within(run); };
    return run == 0 || Clock::now() - stopped > kPatienceWithRun ||
           std::ranges::none_of(clients_.All(), within);
  }

  Inventory& inventory_;
  ClientRegistry& clients_;
  Observatory& observatory_;

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, Instant> stopped_at_;  // By stream.
  uint64_t streams_opened_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeObserveService(Inventory& inventory, ClientRegistry& clients) {
  return std::make_unique<ObserveService>(inventory, clients);
}

}  // namespace vrnic::daemon
