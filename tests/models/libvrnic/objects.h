// libibverbs' objects, made of libvrnic's, so that the behaviour suite can run through libvrnic
// unchanged. Each starts with the struct that the suite sees. Nothing here decides an outcome.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>

#include "clients/cpp/vrnic.h"

namespace vrnic::adapter {

template <typename Seen, typename Real>
struct Wrapped : Seen {
  Real real;
};

// ibv_context is the last member of verbs_context.
struct OpenContext : verbs_context {
  Context real;
};

inline OpenContext& Unwrap(ibv_context* context) {
  return *static_cast<OpenContext*>(verbs_get_ctx(context));
}

template <typename Seen>
struct RealOf;
#define VRNIC_STANDS_FOR(Seen, Real) \
  template <>                        \
  struct RealOf<Seen> {              \
    using Type = Real;               \
  }
VRNIC_STANDS_FOR(ibv_pd, ProtectionDomain);
VRNIC_STANDS_FOR(ibv_mr, MemoryRegion);
VRNIC_STANDS_FOR(ibv_mw, MemoryWindow);
VRNIC_STANDS_FOR(ibv_ah, AddressHandle);
VRNIC_STANDS_FOR(ibv_comp_channel, CompletionChannel);
VRNIC_STANDS_FOR(ibv_cq, CompletionQueue);
VRNIC_STANDS_FOR(ibv_srq, SharedReceiveQueue);
VRNIC_STANDS_FOR(ibv_qp, QueuePair);
#undef VRNIC_STANDS_FOR

template <typename Seen>
using Holder = Wrapped<Seen, typename RealOf<Seen>::Type>;

template <typename Seen>
auto& Real(Seen* seen) {
  return static_cast<Holder<Seen>*>(seen)->real;
}

// Returns the errno, and sets it too.
inline int Outcome(const absl::Status& status) { return status.ok() ? 0 : errno = ErrnoOf(status); }

// `make` is given the cookie that names the object in its events. Null, with errno, if it fails.
template <typename Seen, typename Make>
Seen* Wrap(const Seen& seen, Make make) {
  auto holder = std::make_unique<Holder<Seen>>();
  static_cast<Seen&>(*holder) = seen;
  auto made = make(reinterpret_cast<uintptr_t>(static_cast<Seen*>(holder.get())));
  if (Outcome(made.status()) != 0) return nullptr;
  holder->real = *std::move(made);
  return holder.release();
}

template <typename Seen>
int Drop(Seen* seen) {
  std::default_delete<Holder<Seen>>()(static_cast<Holder<Seen>*>(seen));
  return 0;
}

// Each file fills in the operations that it has.
void AddMemoryOperations(verbs_context& context);
void AddQueueOperations(verbs_context& context);
void AddWorkOperations(verbs_context& context);

Route RouteOf(const ibv_ah_attr& address);

}  // namespace vrnic::adapter
