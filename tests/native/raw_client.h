// A client that speaks the API itself, and so can say what libvrnic never would.
#pragma once

#include <google/protobuf/text_format.h>

#include "clients/cpp/rpc.h"
#include "proto/ipc/attachment.h"
#include "proto/ipc/doorbell_ringer.h"
#include "proto/ipc/mapping.h"
#include "tests/native/checks.h"
#include "tests/native/daemon.h"
#include "vrnic/v1/verbs.grpc.pb.h"

namespace vrnic::test {

using Verbs = v1::Verbs::Stub;

// `message`, with the fields that `text` names replaced.
template <typename Message>
Message With(Message message, const std::string& text) {
  if (!google::protobuf::TextFormat::MergeFromString(text, &message)) ADD_FAILURE() << text;
  return message;
}

// Has a segment, a context on mlx5_0 and a domain.
class RawClient {
 public:
  static constexpr uint64_t kSegmentBytes = 1 << 20;

  explicit RawClient(const Daemon& daemon);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(internal::Method<Verbs, Request, Response> method,
                                const Request& request) {
    return internal::Call(stub, method, request, attachment->token());
  }

  // Sound requests, for a test to spoil. Each has rings of its own.
  v1::ContextRef ContextRequest() const;
  v1::ObjectRef ObjectRequest(uint32_t handle) const;
  v1::RegisterMrRequest MrRequest();
  v1::CreateCqRequest CqRequest();
  v1::CreateQpRequest QpRequest(uint32_t cq);

  template <typename T>
  T& At(const v1::SharedRange& range) {
    return *reinterpret_cast<T*>(memory_.bytes().data() + range.offset());
  }

  std::unique_ptr<ipc::Attachment> attachment;
  Verbs stub;
  uint32_t context = 0;
  uint32_t domain = 0;
  ipc::DoorbellRinger doorbell;
  ipc::UniqueFd async_events;

 private:
  v1::SharedRange TakePages(uint64_t length);
  v1::Ring TakeRing(uint32_t stride, uint32_t record_bytes);

  ipc::Mapping memory_;
  uint32_t segment_ = 0;
  uint64_t taken_ = 0;
  ipc::Mapping doorbell_page_;
  std::vector<ipc::UniqueFd> doorbell_fds_;
};

}  // namespace vrnic::test
