#include "clients/agent/relay.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "proto/ipc/status.h"
#include "proto/rpc/call.h"
#include "vrnic/v1/relay.grpc.pb.h"

namespace vrnic::agent {
namespace {

// An old stream may have ended since its last call. A new one can be cancelled too, if the daemon
// hears late of one that a dead agent opened.
constexpr int kRelayAttempts = 3;

}  // namespace

// It is asynchronous only so that each call can have a deadline of its own.
class Relay::Stream {
 public:
  using Deadline = std::chrono::system_clock::time_point;

  Stream(const std::shared_ptr<grpc::Channel>& channel, std::string_view token)
      : token_(token), stub_(channel) {
    context_.AddMetadata(v1::kTokenMetadata, token_);
    // The headers then go with the first call, and starting has no event.
    context_.set_initial_metadata_corked(true);
    stream_ = stub_.AsyncRun(&context_, &events_, nullptr);
  }

  const std::string& token() const { return token_; }

  // After a failure the stream is of no more use.
  absl::StatusOr<v1::RelayedAnswer> Send(const v1::RelayedCall& call, Deadline deadline) {
    v1::RelayedAnswer answer;
    stream_->Write(call, this);
    stream_->Read(&answer, this);
    const bool first_done = Await(deadline);
    if (Await(deadline) && first_done) return answer;

    grpc::Status status;
    stream_->Finish(&status, this);
    Await(deadline);
    if (overdue_) status = {grpc::DEADLINE_EXCEEDED, "the call is overdue"};
    if (status.ok()) status = {grpc::UNAVAILABLE, "it ended the stream"};
    return v1::OutcomeOf(context_, status);
  }

 private:
  // Whether the next operation to end has succeeded.
  bool Await(Deadline deadline) {
    void* tag = nullptr;
    bool ok = false;
    if (events_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) return ok;
    overdue_ = true;
    context_.TryCancel();
    events_.Next(&tag, &ok);
    return false;
  }

  std::string token_;
  v1::Relay::Stub stub_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::RelayedCall, v1::RelayedAnswer>> stream_;
  bool overdue_ = false;
};

Relay::Relay(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}
Relay::~Relay() = default;

absl::Status Relay::Call(std::string_view token, const char* method, std::optional<uint64_t> number,
                         const google::protobuf::MessageLite& request,
                         google::protobuf::MessageLite& response) {
  // gRPC aborts on metadata that is not text.
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) return Error(EACCES, "that is no token");
  v1::RelayedCall call;
  call.set_method(method);
  call.set_request(request.SerializeAsString());
  if (number) call.set_number(*number);

  const Stream::Deadline deadline = v1::DeadlineOfCall();
  absl::StatusOr<v1::RelayedAnswer> answer;
  for (int attempt = 0; attempt < kRelayAttempts; ++attempt) {
    if (stream_ == nullptr || stream_->token() != token) {
      stream_ = std::make_unique<Stream>(channel_, token);
    }
    answer = stream_->Send(call, deadline);
    if (answer.ok()) break;
    Close();
    if (std::chrono::system_clock::now() >= deadline) break;
  }
  if (!answer.ok()) return answer.status();
  if (answer->error() != 0) return ErrnoError(answer->error(), answer->sentence());
  if (response.ParseFromString(answer->response())) return absl::OkStatus();
  return Error(EINVAL, "vrnicd's answer is no %s", response.GetTypeName());
}

void Relay::Close() { stream_.reset(); }

}  // namespace vrnic::agent
