// Protection domains, regions, windows and address handles.
#include "tests/models/libvrnic/objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace vrnic::adapter {
namespace {

Access AccessOf(unsigned flags) {
  return static_cast<Access>(flags & ~unsigned{IBV_ACCESS_OPTIONAL_RANGE});
}

void NoteRegion(ibv_mr* mr) {
  mr->addr = Real(mr).bytes().data();
  mr->length = Real(mr).bytes().size();
  mr->lkey = Real(mr).local_key();
  mr->rkey = Real(mr).remote_key();
}

ibv_mw* AllocateWindow(ibv_pd* pd, ibv_mw_type type) {
  ibv_mw* window = Wrap(ibv_mw{.context = pd->context, .pd = pd, .type = type}, [&](uint64_t) {
    return MemoryWindow::Create(Real(pd), static_cast<MemoryWindow::Type>(type));
  });
  if (window != nullptr) window->rkey = Real(window).remote_key();
  return window;
}

}  // namespace

void AddMemoryOperations(verbs_context& context) {
  context.context.ops.alloc_mw = AllocateWindow;
  context.context.ops.dealloc_mw = Drop<ibv_mw>;
}

Route RouteOf(const ibv_ah_attr& address) {
  Route route = {.port = address.port_num,
                 .source_gid_index = address.grh.sgid_index,
                 .hop_limit = address.grh.hop_limit,
                 .traffic_class = address.grh.traffic_class,
                 .service_level = address.sl,
                 .flow_label = address.grh.flow_label,
                 .lid = address.dlid};
  std::ranges::copy(address.grh.dgid.raw, route.destination.begin());
  return route;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return Wrap(ibv_pd{context},
              [&](uint64_t) { return ProtectionDomain::Create(Unwrap(context).real); });
}

int ibv_dealloc_pd(ibv_pd* pd) { return Drop(pd); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* start, size_t length, uint64_t iova, unsigned flags) {
  ibv_mr* mr = Wrap(ibv_mr{pd->context, pd}, [&](uint64_t) {
    return MemoryRegion::Create(Real(pd), {static_cast<std::byte*>(start), length}, AccessOf(flags),
                                iova);
  });
  if (mr != nullptr) NoteRegion(mr);
  return mr;
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* start, size_t length, uint64_t iova, int flags) {
  return ibv_reg_mr_iova2(pd, start, length, iova, flags);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* start, size_t length, int flags) {
  return ibv_reg_mr_iova2(pd, start, length, reinterpret_cast<uintptr_t>(start), flags);
}

int ibv_rereg_mr(ibv_mr* mr, int what, ibv_pd* pd, void* start, size_t length, int flags) {
  MemoryRegion::Change change;
  if ((what & IBV_REREG_MR_CHANGE_PD) != 0) change.domain = &Real(pd);
  if ((what & IBV_REREG_MR_CHANGE_ACCESS) != 0) change.access = AccessOf(flags);
  if ((what & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
    change.bytes = std::span(static_cast<std::byte*>(start), length);
  }
  if (Outcome(Real(mr).Reregister(change)) != 0) return IBV_REREG_MR_ERR_CMD;
  NoteRegion(mr);
  return 0;
}

// Once the daemon has gone, there is nothing to refuse.
int ibv_dereg_mr(ibv_mr* mr) { return Outcome(Real(mr).Deregister()) == EBUSY ? EBUSY : Drop(mr); }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* address) {
  return Wrap(ibv_ah{pd->context, pd},
              [&](uint64_t) { return AddressHandle::Create(Real(pd), RouteOf(*address)); });
}

int ibv_destroy_ah(ibv_ah* ah) { return Drop(ah); }

}  // extern "C"
}  // namespace vrnic::adapter
