// The symbols that are interposed on libraries other than libc.
#include <link.h>

#include <cstring>
#include <utility>

#include "clients/preload/datapath.h"
#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "clients/preload/hook.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

// RTLD_NEXT does not see a libibverbs that came with a plugin, such as a Python module.
void* FindInLibibverbs(const char* symbol) {
  constexpr char kVersion[] = "IBVERBS_1.1";
  if (void* found = dlvsym(RTLD_NEXT, symbol, kVersion)) return found;
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* result) {
        if (strstr(object->dlpi_name, "/libibverbs") == nullptr) return 0;
        *static_cast<const char**>(result) = object->dlpi_name;
        return 1;
      },
      &path);
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* found = dlvsym(library, symbol, kVersion);
  dlclose(library);
  return found;
}

}  // namespace

// No command says where a context is until it makes a CQ, and the device's clock may be read before
// that. Nothing else depends on this hook, which programs that use dlsym do not pass through.
VRNIC_EXPORT(ibv_context*, ibv_open_device, (ibv_device * device)) {
  auto* next = reinterpret_cast<decltype(&ibv_open_device)>(FindInLibibverbs("ibv_open_device"));
  if (next == nullptr) {
    errno = ENOSYS;
    return nullptr;
  }
  ibv_context* context = next(device);
  if (context != nullptr) {
    const Section section;
    WrapContext(context);
  }
  return context;
}

// A daemon that is killed cannot send its last event. The descriptor just ends, and that is turned
// into what Linux gives for a card that has gone: one device-fatal event, and then EIO.
VRNIC_EXPORT(int, ibv_get_async_event, (ibv_context * context, ibv_async_event* event)) {
  auto* next =
      reinterpret_cast<decltype(&ibv_get_async_event)>(FindInLibibverbs("ibv_get_async_event"));
  if (next == nullptr) {
    errno = ENOSYS;
    return -1;
  }
  const int fd = context->cmd_fd;  // Another thread may close the context during the wait.
  const int earlier_error = std::exchange(errno, 0);
  const bool ended = next(context, event) != 0;
  if (ended && errno != 0) return -1;
  if (ended) CheckDaemon();
  errno = earlier_error;
  if (!ended && event->event_type != IBV_EVENT_DEVICE_FATAL) return 0;

  File* file = FileAt(fd);
  const bool is_news = file != nullptr && !std::atomic_ref(file->told_fatal).exchange(true);
  if (!ended) return 0;
  if (!is_news) {
    errno = EIO;
    return -1;
  }
  *event = {.event_type = IBV_EVENT_DEVICE_FATAL};
  return 0;
}

// libmlx4 and libhns call this for each address handle. libibverbs would ask the host's routes,
// which know nothing of the fabric, and send a probe to the destination.
VRNIC_EXPORT(int, ibv_resolve_eth_l2_from_gid,
             (ibv_context * context, ibv_ah_attr* address, uint8_t* mac, uint16_t* vlan)) {
  constexpr uint16_t kNoVlan = 0xffff;
  const int result = AsSystemCall([&] {
    const File* file = FindFile(context->cmd_fd);
    return file != nullptr ? ResolveAddress(*file, *address, {mac, ETHERNET_LL_SIZE}) : -EBADF;
  });
  if (result != 0) return -errno;
  if (vlan != nullptr) *vlan = kNoVlan;
  return 0;
}

// AddressSanitizer refuses to start behind a preloaded library, in case that replaces malloc.
VRNIC_EXPORT(const char*, __asan_default_options, ()) { return "verify_asan_link_order=0"; }

}  // namespace vrnic::preload
