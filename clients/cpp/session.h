// What lies behind a Client, a Context and each object in one. Internal to libvrnic.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/time/time.h"
#include "clients/cpp/rpc.h"
#include "clients/cpp/shared_heap.h"
#include "proto/ipc/doorbell_ringer.h"
#include "vrnic/v1/cm.grpc.pb.h"
#include "vrnic/v1/verbs.grpc.pb.h"

namespace vrnic::internal {

using Verbs = v1::Verbs::Stub;
using Cm = v1::ConnectionManager::Stub;

// An attachment, and the channel whose calls carry its token.
class Session {
 public:
  Session(std::unique_ptr<ipc::Attachment> attachment, const std::string& runtime_dir);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Verbs, Request, Response> method, const Request& request) {
    return internal::Call(stub_, method, request, attachment_->token());
  }
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Cm, Request, Response> method, const Request& request) {
    return internal::Call(cm_stub_, method, request, attachment_->token());
  }

  absl::StatusOr<std::shared_ptr<const Block>> Allocate(size_t bytes) {
    return heap_->Allocate(*attachment_, bytes);
  }
  SharedHeap& heap() { return *heap_; }
  ipc::Attachment& attachment() { return *attachment_; }

  // EIO once the daemon has gone. It looks only every few milliseconds, so the datapath may ask.
  absl::Status CheckDaemon();

  // Exchanges a ticket for a descriptor that ReadEvent can read.
  absl::StatusOr<ipc::UniqueFd> ClaimEvents(uint32_t ticket);
  // Reads one record. ETIMEDOUT if none comes in time, and EIO if none can come any more.
  absl::Status ReadEvent(int fd, std::span<std::byte> event, absl::Duration timeout);
  // Returns when `fd` may be readable, with the same errors.
  absl::Status AwaitInput(int fd, absl::Time deadline);

 private:
  std::unique_ptr<ipc::Attachment> attachment_;
  const std::shared_ptr<grpc::Channel> channel_;
  Verbs stub_{channel_};
  Cm cm_stub_{channel_};
  std::shared_ptr<SharedHeap> heap_ = std::make_shared<SharedHeap>();
  std::atomic<int64_t> next_check_ms_ = 0;
  std::atomic<bool> gone_ = false;
};

struct OpenDevice {
  ~OpenDevice();

  // Makes the call in this context.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Verbs, Request, Response> method, Request request = {}) {
    request.set_context(id);
    return session->Call(method, request);
  }

  std::shared_ptr<Session> session;
  uint32_t id = 0;
  v1::Device device;
  ipc::Mapping doorbell_page;
  std::vector<ipc::UniqueFd> doorbell_fds;
  ipc::DoorbellRinger doorbell;
  ipc::UniqueFd async_events;
  std::atomic<bool> told_fatal = false;

  // The memory of objects that the daemon would not destroy, which it may yet write to.
  std::mutex stranded_mutex;
  std::vector<std::shared_ptr<const Block>> stranded;
};

// An object in the daemon. Those that depend on it share it, so it is destroyed after them.
struct Handle {
  ~Handle();

  // Destroys the object now, unless that is done already.
  absl::Status Destroy();

  // Makes the call on this object.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Verbs, Request, Response> method, Request request = {}) {
    request.set_handle(number);
    return context->Call(method, std::move(request));
  }

  std::shared_ptr<OpenDevice> context;
  uint32_t number = 0;
  std::function<absl::Status(Handle&)> destroy;
  std::vector<std::shared_ptr<Handle>> parents;
  std::vector<std::shared_ptr<const Block>> memory;
};

// Takes charge of an object that has just been made, and that `destroy` will destroy.
std::shared_ptr<Handle> Adopt(const std::shared_ptr<OpenDevice>& context, uint32_t number,
                              std::function<absl::Status(Handle&)> destroy);

template <typename Response>
std::shared_ptr<Handle> Adopt(const std::shared_ptr<OpenDevice>& context, uint32_t number,
                              Method<Verbs, v1::ObjectRef, Response> destroy) {
  return Adopt(context, number, [destroy](Handle& self) { return self.Call(destroy).status(); });
}

// The number of an object that a call in `context` is to name. EINVAL if it is not of that context,
// where the same number could mean another object.
absl::StatusOr<uint32_t> NumberIn(const OpenDevice& context, const std::shared_ptr<Handle>& handle,
                                  const char* what);

v1::SharedRange RangeOf(const Block& block, uint64_t offset, uint64_t length);

}  // namespace vrnic::internal
