// What becomes of ids when their device goes.
#include "daemon/cm/rdma_cm.h"

namespace vrnic::daemon {

// As on Linux, a listener on a wildcard address has no device of its own, and hears nothing.
void RdmaCm::RemoveDevice(uint32_t device) {
  for (auto& [handle, id] : ids_) {
    if (id.removed || !id.device || id.device->device != device) continue;
    Detach(id);
    id.removed = true;
    Post(id, {.type = CmEventType::kDeviceRemoval});
  }
}

}  // namespace vrnic::daemon
