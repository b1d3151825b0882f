// Bad input to the gRPC services: it is refused with an errno, and changes nothing.
#include <grpcpp/generic/generic_stub.h>

#include "tests/native/node.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

class Control : public testing::Test {
 protected:
  // For the standard services, whose messages are small enough to write as bytes.
  std::string CallWithBytes(const std::string& method, const std::string& bytes) {
    grpc::GenericStub stub(v1::OpenChannel(daemon.runtime_dir()));
    grpc::ClientContext call;
    v1::PrepareCall(call, "");
    grpc::Slice slice(bytes);
    const grpc::ByteBuffer request(&slice, 1);
    grpc::ByteBuffer response;
    grpc::Status status;
    grpc::CompletionQueue queue;
    const auto reader = stub.PrepareUnaryCall(&call, method, request, &queue);
    reader->StartCall();
    reader->Finish(&response, &status, &call);
    void* tag = nullptr;
    bool ok = false;
    EXPECT_TRUE(queue.Next(&tag, &ok) && status.ok()) << status.error_message();
    if (!response.DumpToSingleSlice(&slice).ok()) return "";
    return {slice.begin(), slice.end()};
  }

  uint32_t MakeCq(RawClient& owner) {
    return Check(owner.Call(&Verbs::CreateCq, owner.CqRequest())).handle();
  }

  Daemon daemon{{}};
  Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  RawClient raw{daemon};
};

TEST_F(Control, HealthAndReflectionAnswer) {
  EXPECT_EQ(CallWithBytes("/grpc.health.v1.Health/Check", ""), "\x08\x01") << "SERVING";
  for (const std::string name :
       {"Admin", "ConnectionManager", "Faults", "Observe", "Relay", "Verbs"}) {
    const std::string service = "vrnic.v1." + name;
    const std::string request = std::string{'\x0a', static_cast<char>(service.size())} + service;
    EXPECT_EQ(CallWithBytes("/grpc.health.v1.Health/Check", request), "\x08\x01") << service;
  }
  const std::string list_services("\x3a\x00", 2);
  EXPECT_THAT(
      CallWithBytes("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                    list_services),
      testing::AllOf(testing::HasSubstr("vrnic.v1.Verbs"), testing::HasSubstr("vrnic.v1.Admin")));
}

TEST_F(Control, HealthHasRoomForAFewWatchers) {
  grpc::GenericStub stub(v1::OpenChannel(daemon.runtime_dir()));
  grpc::CompletionQueue queue;
  const auto succeeds = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  std::list<grpc::ClientContext> calls;
  std::vector<std::unique_ptr<grpc::GenericClientAsyncReaderWriter>> streams;
  // Returns the first answer, or nothing if the call is refused.
  const auto watch = [&](const std::string& request) {
    auto& stream = *streams.emplace_back(
        stub.PrepareCall(&calls.emplace_back(), "/grpc.health.v1.Health/Watch", &queue));
    grpc::Slice slice(request);
    grpc::ByteBuffer bytes(&slice, 1);
    stream.StartCall(&stream);
    succeeds();
    stream.WriteLast(bytes, {}, &stream);
    succeeds();
    stream.Read(&bytes, &stream);
    if (!succeeds() || !bytes.DumpToSingleSlice(&slice).ok()) return std::string();
    return std::string(slice.begin(), slice.end());
  };

  EXPECT_EQ(watch("\x0a\x01?"), "\x08\x03") << "SERVICE_UNKNOWN";
  for (int i = 1; i < 32; ++i) EXPECT_EQ(watch(""), "\x08\x01") << "SERVING";
  EXPECT_EQ(watch(""), "");
  calls.front().TryCancel();
  EXPECT_TRUE(Eventually([&] { return watch("") == "\x08\x01"; }));
}

TEST_F(Control, ARefusalNeverLooksLikeALostCall) {
  for (const int error : {ETIMEDOUT, ENETDOWN, ECANCELED, EIO, EADDRNOTAVAIL}) {
    Check(admin.AddFault("verb:name=alloc_pd,count=1,errno=" + std::to_string(error)));
    grpc::ClientContext call;
    v1::PrepareCall(call, raw.attachment->token());
    v1::AllocatePdResponse response;
    const grpc::Status status = raw.stub.AllocatePd(&call, raw.ContextRequest(), &response);
    EXPECT_EQ(status.error_code(), grpc::FAILED_PRECONDITION) << error;
    EXPECT_EQ(ErrnoOf(v1::OutcomeOf(call, status)), error);
  }
}

TEST_F(Control, WhatGrpcItselfRefusesIsNoMissingDaemon) {
  EXPECT_THAT(admin.ListMrs("\xff"), FailsWith(EINVAL));
  EXPECT_THAT(admin.ListMrs(std::string(5 << 20, 'x')), FailsWith(ENOMEM));
}

TEST_F(Control, CallsNeedALiveClientsToken) {
  const auto call_with = [&](const std::string& token) {
    return internal::Call(raw.stub, &Verbs::AllocatePd, raw.ContextRequest(), token);
  };
  std::string nearly = raw.attachment->token();
  nearly.back() = nearly.back() == '0' ? '1' : '0';
  EXPECT_THAT(call_with(""), FailsWith(EACCES));
  EXPECT_THAT(call_with(nearly), FailsWith(EACCES));

  const std::string token = raw.attachment->token();
  Check(call_with(token));
  raw.attachment.reset();
  EXPECT_TRUE(Eventually([&] { return Check(admin.ListClients()).empty(); }));
  EXPECT_THAT(call_with(token), FailsWith(EACCES));
}

TEST_F(Control, ForeignHandlesReachNothing) {
  RawClient other(daemon);
  const uint32_t cq = MakeCq(other);
  const uint32_t qp = Check(other.Call(&Verbs::CreateQp, other.QpRequest(cq))).handle();
  const uint32_t mr = Check(other.Call(&Verbs::RegisterMr, other.MrRequest())).handle();

  const auto unknown = testing::AnyOf(FailsWith(ENOENT), FailsWith(EINVAL), FailsWith(EBADF));
  for (const RawClient* context_of : {&raw, &other}) {
    EXPECT_THAT(raw.Call(&Verbs::DestroyQp, context_of->ObjectRequest(qp)), unknown);
    EXPECT_THAT(raw.Call(&Verbs::DestroyCq, context_of->ObjectRequest(cq)), unknown);
    EXPECT_THAT(raw.Call(&Verbs::DeregisterMr, context_of->ObjectRequest(mr)), unknown);
  }
  EXPECT_THAT(raw.Call(&Verbs::CreateQp, raw.QpRequest(cq)), unknown);
  EXPECT_THAT(raw.Call(&Verbs::QueryQp, raw.ObjectRequest(UINT32_MAX)), unknown);
  EXPECT_THAT(Check(admin.ListQps()), testing::SizeIs(1));
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(1));
  EXPECT_THAT(Check(admin.ListMrs()), testing::SizeIs(1));
}

TEST_F(Control, ObjectsInUseStayUntilTheirContextCloses) {
  const uint32_t cq = MakeCq(raw);
  Check(raw.Call(&Verbs::CreateQp, raw.QpRequest(cq)));
  EXPECT_THAT(raw.Call(&Verbs::DestroyCq, raw.ObjectRequest(cq)), FailsWith(EBUSY));
  EXPECT_THAT(raw.Call(&Verbs::DeallocatePd, raw.ObjectRequest(raw.domain)), FailsWith(EBUSY));
  Check(raw.Call(&Verbs::CloseContext, raw.ContextRequest()));
  EXPECT_THAT(Check(admin.ListQps()), testing::IsEmpty());
  EXPECT_THAT(Check(admin.ListCqs()), testing::IsEmpty());
}

TEST_F(Control, RingsMustBeWellFormedAndInsideASegment) {
  for (const char* flaw : {
           "ring { entries { offset: 1048064 } }",
           "ring { entries { offset: 0xffffffffffffffc0 } }",
           "ring { entries { length: 2097152 } }",
           "ring { entries { segment: 77 } }",
           "ring { entries { offset: 8 } }",
           "ring { entries { length: 192 } }",
           "ring { entries { length: 0 } }",
           "ring { record { offset: 1048576 } }",
           "ring { record { offset: 2 } }",
           "ring { record { length: 4 } }",
           "ring { stride: 0 }",
           "ring { stride: 16 }",
           "completion_vector: 100000",
       }) {
    EXPECT_THAT(raw.Call(&Verbs::CreateCq, With(raw.CqRequest(), flaw)), FailsWith(EINVAL)) << flaw;
  }
  EXPECT_THAT(Check(admin.ListCqs()), testing::IsEmpty());

  const uint32_t cq = MakeCq(raw);
  for (const char* flaw : {
           "send_ring { entries { offset: 1048064 } }",
           "send_ring { stride: 64 }",
           "send_ring { stride: 2048 }",
           "receive_ring { record { segment: 77 } }",
           "capacity { max_send_sge: 31 }",
           "capacity { max_send_wr: 32769 }",
           "capacity { max_inline_data: 100000 }",
       }) {
    EXPECT_THAT(raw.Call(&Verbs::CreateQp, With(raw.QpRequest(cq), flaw)), FailsWith(EINVAL))
        << flaw;
  }
  EXPECT_THAT(Check(admin.ListQps()), testing::IsEmpty());
}

TEST_F(Control, RegionsMustBeWellFormedAndInsideASegment) {
  for (const char* flaw : {"offset: 1046528", "offset: 0xfffffffffffff000", "segment: 77"}) {
    v1::RegisterMrRequest request = raw.MrRequest();
    v1::SharedRange& range = *request.mutable_memory()->mutable_shared(0)->mutable_range();
    range = With(range, flaw);
    EXPECT_THAT(raw.Call(&Verbs::RegisterMr, request), FailsWith(EINVAL)) << flaw;
  }
  for (const char* flaw :
       {"memory { length: 0xffffffffffffffff }", "access { remote_write: true }"}) {
    EXPECT_THAT(raw.Call(&Verbs::RegisterMr, With(raw.MrRequest(), flaw)), FailsWith(EINVAL))
        << flaw;
  }
  v1::RegisterMrRequest overlapping = raw.MrRequest();
  *overlapping.mutable_memory()->add_shared() = v1::SharedExtent(overlapping.memory().shared(0));
  EXPECT_THAT(raw.Call(&Verbs::RegisterMr, overlapping), FailsWith(EINVAL));
  EXPECT_THAT(Check(admin.ListMrs()), testing::IsEmpty());
}

TEST_F(Control, RepeatedRequestTakesEffectOnce) {
  const v1::CreateCqRequest request = raw.CqRequest();
  const auto create = [&](const char* number) {
    grpc::ClientContext call;
    v1::PrepareCall(call, raw.attachment->token());
    call.AddMetadata(v1::kRequestMetadata, number);
    v1::CreateCqResponse response;
    Check(v1::OutcomeOf(call, raw.stub.CreateCq(&call, request, &response)));
    return response.handle();
  };
  const uint32_t first = create("41");
  EXPECT_EQ(create("41"), first);
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(1));
  EXPECT_NE(create("42"), first);
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(2));
}

TEST_F(Control, IllegalTransitionsChangeNothing) {
  const Node node(daemon.runtime_dir(), "mlx5_0");
  const auto expect_refused = [](const QueuePair& qp, const char* text) {
    const std::string before = Check(qp.Query()).attributes.DebugString();
    EXPECT_THAT(qp.Modify(With(v1::QpAttributes(), text)), FailsWith(EINVAL)) << text;
    EXPECT_EQ(Check(qp.Query()).attributes.DebugString(), before) << text;
  };
  const QueuePair fresh = node.Qp();
  expect_refused(fresh, "state: QP_STATE_RTS");
  expect_refused(fresh, "state: QP_STATE_INIT port: 1 access {}");
  expect_refused(fresh, "state: QP_STATE_INIT port: 1 access {} pkey_index: 0 qkey: 1");
  expect_refused(fresh, "state: QP_STATE_INIT port: 2 access {} pkey_index: 0");
  expect_refused(fresh, "state: QP_STATE_INIT port: 1 access {} pkey_index: 500");

  const Link link = Connected(node, node);
  expect_refused(link.a, "state: QP_STATE_RTR");
  expect_refused(link.a, "state: QP_STATE_RTS min_rnr_timer: 1 send_psn: 5");
  expect_refused(link.a, "state: QP_STATE_ERROR access {}");
  expect_refused(link.a, "capacity { max_send_wr: 8 }");
  EXPECT_THAT(node.Run(link.a, {.opcode = Opcode::kWrite}), Succeeded(0));
}

// Makes objects up to the limit, and one more once there is room again.
template <typename Make>
void ExpectLimit(const char* what, size_t room, const Make& make) {
  std::vector<typename decltype(make())::value_type> objects;
  while (objects.size() < room) objects.push_back(Check(make()));
  EXPECT_THAT(make(), FailsWith(ENOMEM)) << what;
  objects.pop_back();
  EXPECT_EQ(make().status(), absl::OkStatus()) << what;
}

TEST(Limits, OneObjectTooManyIsRefused) {
  const Daemon daemon(
      {"--model", "mlx5:max_qp=4,max_cq=3,max_pd=2,max_mr=2,max_mw=2,max_srq=2,max_ah=2"});
  const Node node(daemon.runtime_dir(), "mlx5_0");
  std::byte bytes[8];
  ExpectLimit("QP", 4, [&] { return QueuePair::Create(node.domain, {.send_cq = &node.cq}); });
  ExpectLimit("CQ", 2, [&] { return CompletionQueue::Create(node.context); });
  ExpectLimit("PD", 1, [&] { return ProtectionDomain::Create(node.context); });
  ExpectLimit("MR", 2, [&] { return MemoryRegion::Create(node.domain, bytes, {}); });
  ExpectLimit("MW", 2,
              [&] { return MemoryWindow::Create(node.domain, MemoryWindow::Type::kType1); });
  ExpectLimit("SRQ", 2, [&] { return SharedReceiveQueue::Create(node.domain); });
  ExpectLimit("AH", 2,
              [&] { return AddressHandle::Create(node.domain, {.destination = node.Gid()}); });
}

TEST(Limits, QueueThatIsTooLargeIsRefused) {
  const Daemon daemon({"--model", "mlx5:max_qp_wr=64,max_sge=2,max_srq_wr=15,max_cqe=255"});
  const Node node(daemon.runtime_dir(), "mlx5_0");
  const auto qp = [&](QpOptions options) {
    options.send_cq = &node.cq;
    return QueuePair::Create(node.domain, options);
  };
  Check(qp({.max_send_wr = 64, .max_recv_wr = 64, .max_send_sge = 2, .max_recv_sge = 2}));
  EXPECT_THAT(qp({.max_send_wr = 65}), FailsWith(EINVAL));
  EXPECT_THAT(qp({.max_recv_wr = 65}), FailsWith(EINVAL));
  EXPECT_THAT(qp({.max_send_sge = 3}), FailsWith(EINVAL));
  EXPECT_THAT(qp({.max_recv_sge = 3}), FailsWith(EINVAL));
  EXPECT_THAT(SharedReceiveQueue::Create(node.domain, {.max_wr = 16}), FailsWith(EINVAL));
  EXPECT_THAT(CompletionQueue::Create(node.context, {.capacity = 256}), FailsWith(EINVAL));
}

}  // namespace
}  // namespace vrnic::test
