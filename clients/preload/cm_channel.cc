#include "clients/preload/cm_channel.h"

#include <poll.h>
#include <rdma/rdma_user_cm.h>
#include <semaphore.h>
#include <sys/socket.h>

#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

// Linux keeps a channel open for a thread that waits on it, though another has closed it, and
// programs exit with such a thread still asleep. Like recv, this is restarted after a signal.
ssize_t WaitForEver() {
  sem_t never;
  sem_init(&never, 0, 0);
  return sem_wait(&never);
}

bool IsReadable(int fd) {
  pollfd wait{fd, POLLIN, 0};
  return poll(&wait, 1, 0) > 0;
}

}  // namespace

bool MayBeCmChannel(int fd) {
  const File* file = MayBeFile(fd) ? FileAt(fd) : nullptr;
  return file != nullptr && file->state.kind == abi::FileKind::kCm;
}

bool AsksForCmEvent(const void* bytes, size_t size) {
  rdma_ucm_cmd_hdr header;
  const int error = errno;
  const bool read = size >= sizeof header &&
                    CopyFromProgram(&header, reinterpret_cast<uintptr_t>(bytes), sizeof header);
  errno = error;
  return read && header.cmd == RDMA_USER_CM_CMD_GET_EVENT &&
         header.in >= sizeof(rdma_ucm_get_event) && sizeof header + header.in <= size &&
         header.out >= offsetof(rdma_ucm_event_resp, reserved);
}

// The descriptor is a socket that has a byte while there is an event. A peek at it waits, fails
// with EAGAIN, is interrupted, restarted or cancelled exactly as the command would be in Linux.
ssize_t TakeCmEvent(int fd, const void* bytes, size_t size) {
  const File* const entered = FileAt(fd);
  const uint64_t serial = entered != nullptr ? entered->serial : 0;
  const int error = errno;
  const iovec whole{const_cast<void*>(bytes), size};
  bool closed = false;
  const auto run = [&](bool ask) {
    return AsSystemCall([&]() -> ssize_t {
      File* file = FileAt(fd);
      closed = file == nullptr || file->serial != serial;
      if (closed) return -EBADF;
      // It was closed unseen, and the number has gone to a file of the program's own.
      if (FindFile(fd) == nullptr) return write(fd, bytes, size) < 0 ? -errno : size;
      return ask || !file->live() || IsReadable(fd) ? WriteCommand(*file, {&whole, 1}) : -EAGAIN;
    });
  };

  for (bool ask = false;; ask = true) {
    const ssize_t result = run(ask);
    if (closed) return WaitForEver();
    if (result >= 0) errno = error;
    if (result >= 0 || errno != EAGAIN) return result;
    char token;
    const ssize_t peeked = recv(fd, &token, sizeof token, MSG_PEEK);
    if (peeked < 0 && (errno == EAGAIN || errno == EINTR)) return -1;
    // The daemon has let go of the channel, so there is nothing more to wait for.
    if (peeked == 0) {
      const ssize_t last = run(true);
      if (closed) return WaitForEver();
      if (last < 0) errno = EIO;
      return last;
    }
  }
}

}  // namespace vrnic::preload
