// The Relay service: a client's calls in one stream.
#include <thread>

#include "proto/rpc/methods.h"
#include "tests/native/raw_client.h"
#include "vrnic/v1/relay.grpc.pb.h"

namespace vrnic::test {
namespace {

using v1::VerbMethods;

class RelayStream {
 public:
  RelayStream(const Daemon& daemon, const std::string& token)
      : stub_(v1::OpenChannel(daemon.runtime_dir())) {
    v1::PrepareCall(call_, token);
    stream_ = stub_.Run(&call_);
  }

  bool Write(const std::string& method, const std::string& request,
             std::optional<uint64_t> number = {}) {
    v1::RelayedCall call;
    call.set_method(method);
    call.set_request(request);
    if (number) call.set_number(*number);
    return stream_->Write(call);
  }

  absl::StatusOr<std::string> Read() {
    v1::RelayedAnswer answer;
    if (!stream_->Read(&answer)) return absl::AbortedError("the stream has ended");
    if (answer.error() != 0) return ErrnoError(answer.error(), answer.sentence());
    return answer.response();
  }

  absl::StatusOr<std::string> CallWithBytes(const std::string& method, const std::string& request) {
    Write(method, request);
    return Read();
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(v1::Method<Request, Response> method, const Request& request,
                                std::optional<uint64_t> number = {}) {
    Write(method.path, request.SerializeAsString(), number);
    VRNIC_ASSIGN_OR_RETURN(const std::string bytes, Read());
    Response response;
    EXPECT_TRUE(response.ParseFromString(bytes));
    return response;
  }

  // Waits for the daemon to end the stream.
  grpc::StatusCode Ending() {
    for (v1::RelayedAnswer answer; stream_->Read(&answer);) continue;
    return stream_->Finish().error_code();
  }

 private:
  v1::Relay::Stub stub_;
  grpc::ClientContext call_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::RelayedCall, v1::RelayedAnswer>> stream_;
};

class Relay : public testing::Test {
 protected:
  Daemon daemon{{}};
  Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  RawClient raw{daemon};
  RelayStream relay{daemon, raw.attachment->token()};
};

TEST_F(Relay, CallsMeanTheSameAsOnTheirOwn) {
  const uint32_t cq = Check(relay.Call(VerbMethods::kCreateCq, raw.CqRequest())).handle();
  const uint32_t qp = Check(raw.Call(&Verbs::CreateQp, raw.QpRequest(cq))).handle();
  EXPECT_EQ(Check(relay.Call(VerbMethods::kQueryQp, raw.ObjectRequest(qp))).DebugString(),
            Check(raw.Call(&Verbs::QueryQp, raw.ObjectRequest(qp))).DebugString());

  const auto refusal = relay.Call(VerbMethods::kDestroyCq, raw.ObjectRequest(cq));
  EXPECT_THAT(refusal, FailsWith(EBUSY));
  EXPECT_EQ(refusal.status(), raw.Call(&Verbs::DestroyCq, raw.ObjectRequest(cq)).status());

  Check(relay.Call(VerbMethods::kDestroyQp, raw.ObjectRequest(qp)));
  EXPECT_THAT(Check(admin.ListQps()), testing::IsEmpty());
}

TEST_F(Relay, CarriesEveryMethodOfBothServices) {
  for (const auto* file :
       {v1::CreateQpRequest::descriptor()->file(), v1::CmEvent::descriptor()->file()}) {
    const google::protobuf::ServiceDescriptor& service = *file->service(0);
    for (int index = 0; index < service.method_count(); ++index) {
      const google::protobuf::MethodDescriptor& method = *service.method(index);
      const auto answer =
          relay.CallWithBytes("/" + service.full_name() + "/" + method.name(), "\xff");
      EXPECT_THAT(answer, FailsWith(EINVAL)) << method.name();
      EXPECT_THAT(std::string(answer.status().message()),
                  testing::HasSubstr(method.input_type()->full_name()));
    }
  }
}

TEST_F(Relay, CarriesNoOtherMethod) {
  for (const std::string& method :
       {std::string("/vrnic.v1.Admin/ListMrs"), std::string("/vrnic.v1.Relay/Run"), std::string(),
        std::string(1 << 20, 'x')}) {
    const auto answer = relay.CallWithBytes(method, "");
    EXPECT_THAT(answer, FailsWith(ENOSYS));
    EXPECT_LE(answer.status().message().size(), 1000U);
  }
}

TEST_F(Relay, RepeatedCallTakesEffectOnceEvenInAnotherStream) {
  const v1::CreateCqRequest request = raw.CqRequest();
  const uint32_t first = Check(relay.Call(VerbMethods::kCreateCq, request, 0)).handle();
  RelayStream next(daemon, raw.attachment->token());
  EXPECT_EQ(Check(next.Call(VerbMethods::kCreateCq, request, 0)).handle(), first);
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(1));
  EXPECT_NE(Check(next.Call(VerbMethods::kCreateCq, request, 1)).handle(), first);
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(2));
}

TEST_F(Relay, NeedsALiveClientsToken) {
  const std::string token = raw.attachment->token();
  EXPECT_EQ(RelayStream(daemon, "").Ending(), grpc::UNAUTHENTICATED);
  EXPECT_EQ(RelayStream(daemon, token + "0").Ending(), grpc::UNAUTHENTICATED);

  Check(relay.Call(VerbMethods::kAllocatePd, raw.ContextRequest()));
  raw.attachment.reset();
  EXPECT_EQ(relay.Ending(), grpc::CANCELLED);
  EXPECT_EQ(RelayStream(daemon, token).Ending(), grpc::UNAUTHENTICATED);
}

TEST_F(Relay, NewStreamEndsOnlyItsOwnClientsOldOne) {
  RawClient other(daemon);
  RelayStream others(daemon, other.attachment->token());
  Check(others.Call(VerbMethods::kAllocatePd, other.ContextRequest()));
  Check(relay.Call(VerbMethods::kAllocatePd, raw.ContextRequest()));

  RelayStream next(daemon, raw.attachment->token());
  Check(next.Call(VerbMethods::kAllocatePd, raw.ContextRequest()));
  EXPECT_EQ(relay.Ending(), grpc::CANCELLED);
  Check(others.Call(VerbMethods::kAllocatePd, other.ContextRequest()));
}

TEST_F(Relay, ClientThatReadsNoAnswerHoldsUpNobodyAndCanBeEnded) {
  // Each answer quotes the method, and together they are more than gRPC takes in unasked.
  std::jthread writer([&] {
    for (int i = 0; i < 20'000 && relay.Write(std::string(1000, 'x'), ""); ++i) continue;
  });
  absl::SleepFor(10 * kQuiet);
  RawClient other(daemon);
  Check(RelayStream(daemon, other.attachment->token())
            .Call(VerbMethods::kAllocatePd, other.ContextRequest()));
  Check(raw.Call(&Verbs::AllocatePd, raw.ContextRequest()));

  raw.attachment.reset();
  EXPECT_TRUE(Eventually([&] { return Check(admin.ListClients()).size() == 1; }));
  writer.join();
  EXPECT_EQ(relay.Ending(), grpc::CANCELLED);
}

}  // namespace
}  // namespace vrnic::test
