// The handler of each method of the Verbs service. It runs with its client's call lock held, and
// holds a shard for no longer than it needs to.
#pragma once

#include "daemon/control/client.h"
#include "daemon/control/conversions.h"
#include "daemon/verbs/memory_region.h"
#include "daemon/verbs/xrc.h"
#include "proto/rpc/methods.h"

namespace vrnic::daemon::verbs {

#define VRNIC_DECLARE_VERB(Method, Request, Response) \
  absl::Status Method(Client& client, const v1::Request& request, v1::Response& response);
VRNIC_FOR_EACH_VERB(VRNIC_DECLARE_VERB)
#undef VRNIC_DECLARE_VERB

void DescribeKeys(const MemoryRegion& mr, v1::MrKeys& keys);

// An object whose shard is held for as long as this exists.
template <typename T>
struct Held {
  T* operator->() const { return &object; }

  HeldContext context;
  T& object;
};

template <typename T>
absl::StatusOr<Held<T>> Hold(Client& client, uint32_t context_id, uint32_t handle,
                             Client::Purpose purpose = Client::Purpose::kUse) {
  VRNIC_ASSIGN_OR_RETURN(HeldContext context, client.Hold(context_id, purpose));
  T* object = nullptr;
  if constexpr (std::is_same_v<T, QueuePair>) {
    VRNIC_ASSIGN_OR_RETURN(object, FindQp(context.context, handle));
    client.SetSubject(Subject::Of(context.context, object->number()));
  } else {
    VRNIC_ASSIGN_OR_RETURN(object, context->Find<T>(handle));
  }
  return Held<T>{std::move(context), *object};
}

template <typename T>
absl::StatusOr<EventsRead> Destroy(Client& client, const v1::ObjectRef& reference) {
  VRNIC_ASSIGN_OR_RETURN(const Held<T> held, Hold<T>(client, reference.context(),
                                                     reference.handle(), Client::Purpose::kFree));
  if constexpr (std::is_same_v<T, QueuePair>) {
    // A shared QP is destroyed through its handles.
    if (held->xrc_domain() != nullptr) {
      return held.context.Destroy(**held.context->template Find<QpHandle>(reference.handle()));
    }
  }
  return held.context.Destroy(held.object);
}

template <typename T>
absl::Status Destroy(Client& client, const v1::ObjectRef& reference, v1::EventsRead& response) {
  VRNIC_ASSIGN_OR_RETURN(const EventsRead read, Destroy<T>(client, reference));
  response.set_async_events(read.async);
  response.set_completion_events(read.completion);
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::verbs
