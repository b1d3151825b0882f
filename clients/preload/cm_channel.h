// /dev/infiniband/rdma_cm, where a program waits for an event inside write().
#pragma once

#include <sys/types.h>

namespace vrnic::preload {

// Whether `fd` was last known as an event channel. Needs no lock.
bool MayBeCmChannel(int fd);

// Whether the bytes are a well-formed GET_EVENT. Needs no lock.
bool AsksForCmEvent(const void* bytes, size_t size);

// write() of such a command, with libc's convention. It takes the lock, but never waits under it.
ssize_t TakeCmEvent(int fd, const void* bytes, size_t size);

}  // namespace vrnic::preload
