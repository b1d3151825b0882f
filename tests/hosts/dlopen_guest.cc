// A program that is not linked with libibverbs. It runs a plugin that is, or with no argument looks
// each function up itself, as NCCL does, and has a QP in the error state flush a receive.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstdio>

#define LOOK_UP(name) reinterpret_cast<decltype(&(name))>(dlvsym(library, #name, "IBVERBS_1.1"))

int main(int argc, char** argv) {
  void* library = dlopen(argc > 1 ? argv[1] : "libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return puts(dlerror());
  if (argc > 1) return reinterpret_cast<int (*)(const char*)>(dlsym(library, "RunGuest"))("");

  ibv_context* context = LOOK_UP(ibv_open_device)(*LOOK_UP(ibv_get_device_list)(nullptr));
  ibv_cq* cq = LOOK_UP(ibv_create_cq)(context, 1, nullptr, nullptr, 0);
  ibv_qp_init_attr shape{
      .send_cq = cq, .recv_cq = cq, .cap = {.max_recv_wr = 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* qp = LOOK_UP(ibv_create_qp)(LOOK_UP(ibv_alloc_pd)(context), &shape);
  ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .port_num = 1};
  const int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
  ibv_recv_wr receive{.wr_id = 7};
  ibv_recv_wr* refused;
  ibv_values_ex clock{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  if (LOOK_UP(ibv_modify_qp)(qp, &init, init_mask) != 0 ||
      LOOK_UP(ibv_modify_qp)(qp, &error, IBV_QP_STATE) != 0 ||
      ibv_post_recv(qp, &receive, &refused) != 0 || ibv_query_rt_values_ex(context, &clock) != 0) {
    return 1;
  }
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) {
  }
  printf("receive %d ended with status %d\n", static_cast<int>(completion.wr_id),
         completion.status);
}
