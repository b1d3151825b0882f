#include "proto/ipc/attachment.h"

#include <climits>

#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "proto/ipc/status.h"

namespace vrnic::ipc {

absl::StatusOr<std::string> DefaultRuntimeDir() {
  char name[PATH_MAX];
  if (abi::FindRuntimeDir(name, sizeof name)) return name;
  return Error(EPERM, "%s is not a folder of this user's; set %s to one that is", name,
               abi::kRuntimeDirVariable);
}

absl::Status NoDaemonIn(const std::string& runtime_dir, int error) {
  return Error(error, "no vrnicd answers in %s (%s); %s", runtime_dir, strerror(error),
               error == EACCES ? "its owner can let you in with --socket-access"
                               : "start vrnicd, or use `vrnic run`");
}

absl::StatusOr<std::unique_ptr<Attachment>> Attachment::Open(const std::string& runtime_dir,
                                                             bool share_memory) {
  auto attachment = std::make_unique<Attachment>();
  attachment->socket_ = Connect(runtime_dir.c_str(), abi::kAttachSocket, kPatienceSeconds);
  if (!attachment->socket_.valid()) return NoDaemonIn(runtime_dir, errno);
  const UniqueFd memory(share_memory ? open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC) : -1);
  attachment->welcome_ = SayHello(attachment->socket(), memory.get());
  if (attachment->welcome_.error != 0) {
    return ErrnoError(attachment->welcome_.error, attachment->welcome_.message);
  }
  return attachment;
}

absl::StatusOr<uint32_t> Attachment::ShareSegment(int memfd) {
  return Call({.verb = abi::AttachVerb::kShareSegment}, {&memfd, 1}, {});
}

absl::StatusOr<UniqueFd> Attachment::Claim(uint32_t ticket) {
  UniqueFd claimed;
  VRNIC_RETURN_IF_ERROR(
      Call({.verb = abi::AttachVerb::kClaim, .argument = ticket}, {}, {&claimed, 1}).status());
  if (!claimed.valid()) return Error(EMFILE, "this process has no descriptor left");
  return claimed;
}

absl::Status Attachment::LendSockets() {
  const std::lock_guard lock(mutex_);
  const abi::AttachReply reply = LendTcpSockets(socket());
  return reply.error != 0 ? ErrnoError(reply.error, reply.message) : absl::OkStatus();
}

absl::StatusOr<uint32_t> Attachment::LendFile(int fd) {
  if (fcntl(fd, F_GETFD) < 0) return Error(EBADF, "%d is no descriptor", fd);
  return Call({.verb = abi::AttachVerb::kLendFile}, {&fd, 1}, {});
}

absl::Status Attachment::Tell(uint32_t context, std::span<const abi::Note> notes) {
  return Call({.verb = abi::AttachVerb::kNotes, .argument = context}, {}, {}, std::as_bytes(notes))
      .status();
}

absl::StatusOr<uint32_t> Attachment::Call(const abi::AttachRequest& request,
                                          std::span<const int> passed, std::span<UniqueFd> received,
                                          std::span<const std::byte> body) {
  const std::lock_guard lock(mutex_);
  const abi::AttachReply reply = AttachCall(socket(), request, passed, received, body);
  if (reply.error != 0) return ErrnoError(reply.error, reply.message);
  return reply.result;
}

}  // namespace vrnic::ipc
