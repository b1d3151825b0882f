#include "clients/preload/files.h"

#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>

#include "clients/preload/descriptors.h"
#include "clients/preload/holdings.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

constinit Pool<File> file_pool;
uint64_t files_made = 0;

bool IsUsable(const File& file) {
  return file.live() && (file.parent == nullptr || file.parent->serial == file.parent_serial);
}

// Follows `fd` as the first descriptor of a new file.
File* AddFile(int fd, const abi::FileState& state) {
  struct stat info;
  File* file = fstat(fd, &info) == 0 ? file_pool.New() : nullptr;
  if (file == nullptr) return nullptr;
  *file = {.attachment = current_attachment,
           .state = state,
           .filesystem = info.st_dev,
           .inode = info.st_ino,
           .serial = ++files_made};
  if (AddDescriptor(fd, *file)) return file;
  file_pool.Delete(file);
  return nullptr;
}

void TellClosed(const abi::FileState& state) {
  NewRequest(abi::AgentVerb::kClose).call.file = state;
  AskAgent();
}

void CloseFile(File& file) {
  if (IsUsable(file) && file.feed < 0) TellClosed(file.state);
  ReleaseAll(file);
  file.rings.Close(file);
  CloseDatapath(file.datapath);
  Drop(file.feed);
  file.serial = 0;
  file_pool.Delete(&file);
}

// Adds bytes of the program to the request, and returns the copy. Null if they cannot be read.
const std::byte* Capture(abi::AgentRequest& request, uint64_t address, size_t size) {
  std::byte* copy = request.memory.Add(address, size);
  if (copy == nullptr || CopyFromProgram(copy, address, size)) return copy;
  request.memory.RemoveLast(size);
  return nullptr;
}

// An attribute does not say whether it is an input, so every buffer is taken.
void CaptureIoctl(abi::AgentRequest& request, uint64_t address) {
  ib_uverbs_ioctl_hdr header;
  const std::byte* bytes = Capture(request, address, sizeof header);
  if (bytes == nullptr) return;
  memcpy(&header, bytes, sizeof header);
  const size_t size = header.num_attrs * sizeof(ib_uverbs_attr);
  if (size > PageSize()) return;
  bytes = Capture(request, address + sizeof header, size);
  for (size_t at = 0; bytes != nullptr && at < size; at += sizeof(ib_uverbs_attr)) {
    ib_uverbs_attr attribute;
    memcpy(&attribute, bytes + at, sizeof attribute);
    if (attribute.len > sizeof attribute.data) Capture(request, attribute.data, attribute.len);
  }
}

int DeliverOutput(const File& file, const abi::Pieces& output) {
  abi::Pieces::Piece piece;
  for (size_t cursor = 0; output.Next(cursor, piece);) {
    if (file.feed >= 0) {
      const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
      if (send(file.feed, piece.bytes.data(), piece.bytes.size(), flags) < 0) return ENOBUFS;
    } else if (!CopyToProgram(piece.address, piece.bytes.data(), piece.bytes.size())) {
      return EFAULT;
    }
  }
  return 0;
}

int Prefetch(const abi::Prefetch& prefetch, const abi::Pieces& ranges) {
  abi::Pieces::Piece range;
  for (size_t cursor = 0; ranges.Next(cursor, range);) {
    uint32_t length = 0;
    memcpy(&length, range.bytes.data(), std::min(sizeof length, range.bytes.size()));
    if (length != 0 &&
        !AdvisePages(PagesTouching({range.address, range.address + length}), prefetch.advice) &&
        prefetch.must_succeed != 0) {
      return Refuse(EFAULT, "cannot prefetch %u bytes at %#" PRIx64 ": they are not all mapped so",
                    length, range.address);
    }
  }
  return 0;
}

int InstallDescriptor(const File& parent, const abi::NewDescriptor& descriptor) {
  ipc::UniqueFd fd;
  if (const int error = ClaimDescriptor(descriptor.ticket, fd)) return error;
  const int number = fd.get();
  if (!CopyToProgram(descriptor.address, &number, sizeof number)) return EFAULT;
  if (descriptor.file.kind != abi::FileKind::kNone) {
    File* file = AddFile(number, descriptor.file);
    if (file == nullptr) return ENOMEM;
    file->parent = &parent;
    file->parent_serial = parent.serial;
  }
  fd.Release();
  return 0;
}

// Does what a first reply asks, and puts the results in the request.
int Prepare(const File& file, abi::AgentRequest& request, PendingMemory& memory) {
  abi::AgentCall& call = request.call;
  const abi::AgentReply& reply = LastReply();
  call.prepared = 1;
  if (reply.answer.wanted_length != 0)
    Capture(request, reply.answer.wanted_address, reply.answer.wanted_length);
  const File* named = FindFile(reply.answer.named_fd);
  if (named != nullptr && IsUsable(*named)) call.named_file = named->state;
  if (reply.answer.lend_fd >= 0) {
    if (const int error = LendFile(reply.answer.lend_fd, call.lent_file)) return error;
  }
  for (const abi::MemoryNeed& need : reply.answer.needs) {
    if (const int error = memory.Acquire(reply.answer, need, call)) return error;
  }
  return DeliverOutput(file, reply.output);
}

// Does what a last reply asks. The daemon has already acted.
int Conclude(File& file, PendingMemory& memory) {
  const abi::AgentAnswer answer = LastReply().answer;  // Closing a file brings another reply.
  if (answer.prefetch.advice != 0) return Prefetch(answer.prefetch, LastReply().output);
  memory.GiveTo(answer.object);
  if (answer.destroyed != 0) {
    ReleaseObject(file, answer.object);
    ForgetQueue(file.datapath, answer.object);
  }
  if (answer.queue.object != 0) WrapQueue(file, answer.object, answer.queue);
  for (const abi::ObjectId used : answer.used_queues) WrapExtendedQueue(file.datapath, used);

  const bool opens_context = !answer.doorbell_tickets.empty();
  int error = DeliverOutput(file, LastReply().output);
  if (error == 0 && opens_context) error = OpenDatapath(file.datapath, answer);
  for (const abi::NewDescriptor& descriptor : answer.descriptors) {
    if (error == 0) error = InstallDescriptor(file, descriptor);
  }
  if (error == 0) {
    file.state = answer.file;
  } else if (opens_context) {
    CloseDatapath(file.datapath);
    TellClosed(answer.file);
  } else if (!answer.descriptors.empty()) {
    TellClosed(answer.descriptors.begin()->file);
  }
  return error;
}

int TryCommand(File& file, abi::AgentRequest& request) {
  if (!file.live() || !OwnsLibraryState()) {
    return Refuse(EIO, "the device was opened by the parent process, or its vrnicd has stopped");
  }
  request.call.file = file.state;
  int refusal = AskAgent();
  if (refusal == ENOTSOCK && file.state.kind == abi::FileKind::kCm) {
    refusal = LendSockets();
    if (refusal == 0) refusal = AskAgent();
  }
  if (refusal != 0) return refusal;
  PendingMemory memory(file);
  if (LastReply().answer.prepare != 0) {
    if (const int error = Prepare(file, request, memory)) return error;
    if (const int error = AskAgent()) return error;
  }
  return Conclude(file, memory);
}

// The daemon never sees a command that the agent or this library refuses, so it is told.
int RunCommand(File& file, abi::AgentRequest& request) {
  TakeRefusal();
  const int error = TryCommand(file, request);
  if (const auto reason = TakeRefusal(); error != 0 && error != EAGAIN && !reason.empty()) {
    Tell(abi::AttachVerb::kRefusal, error, std::as_bytes(reason));
  }
  return error;
}

}  // namespace

bool MayBeFile(int fd) { return FileAt(fd) != nullptr && !Section::Entered(); }

File* FindFile(int fd) {
  File* file = FileAt(fd);
  if (file == nullptr) return nullptr;
  struct stat info;
  if (fstat(fd, &info) == 0 && info.st_dev == file->filesystem && info.st_ino == file->inode) {
    return file;
  }
  return nullptr;
}

int OpenDevice(const char* name, int flags) {
  if (Attach() != 0) return -ENOENT;
  abi::AgentCall& call = NewRequest(abi::AgentVerb::kOpen).call;
  snprintf(call.name, sizeof call.name, "%s", name);
  ipc::UniqueFd fd;
  if (const int error = AskAgent(&fd)) return -error;
  const abi::FileState state = LastReply().answer.file;
  for (const abi::NewDescriptor& descriptor : LastReply().answer.descriptors) {
    if (const int error = ClaimDescriptor(descriptor.ticket, fd)) {
      TellClosed(state);
      return -error;
    }
  }
  if (!fd.valid()) return -EMFILE;
  if ((flags & O_CLOEXEC) == 0) fcntl(fd.get(), F_SETFD, 0);
  if ((flags & O_NONBLOCK) != 0) fcntl(fd.get(), F_SETFL, fcntl(fd.get(), F_GETFL) | O_NONBLOCK);
  return AddFile(fd.get(), state) != nullptr ? fd.Release() : -ENOMEM;
}

int OpenNetlink(int type) {
  if (Attach() != 0) return -EPROTONOSUPPORT;
  int ends[2];
  const int flags = type & (SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | flags, 0, ends) != 0) return -errno;
  ipc::UniqueFd fd(ends[0]);
  ipc::UniqueFd feed(ends[1]);
  File* file = AddFile(fd.get(), {.kind = abi::FileKind::kNetlink});
  if (file == nullptr) return -ENOMEM;
  if (Keep(file->feed, std::move(feed))) return fd.Release();
  RemoveDescriptor(fd.get());
  return -EMFILE;
}

bool TakesCommands(const File& file) {
  return file.state.kind != abi::FileKind::kCompletionChannel;
}

ssize_t WriteCommand(File& file, std::span<const iovec> parts) {
  abi::AgentRequest& request = NewRequest(abi::AgentVerb::kWrite);
  size_t size = 0;
  for (const iovec& part : parts) size += std::min(part.iov_len, abi::Pieces::kCapacity);
  request.call.address = parts.empty() ? 0 : reinterpret_cast<uintptr_t>(parts[0].iov_base);
  request.call.length = size;
  std::byte* copy = request.memory.Add(request.call.address, size);
  if (copy == nullptr) return -EINVAL;
  for (const iovec& part : parts) {
    if (!CopyFromProgram(copy, reinterpret_cast<uintptr_t>(part.iov_base), part.iov_len)) {
      return -EFAULT;
    }
    copy += part.iov_len;
  }
  const int error = RunCommand(file, request);
  return error != 0 ? -error : static_cast<ssize_t>(size);
}

int IoctlCommand(File& file, uint64_t address) {
  abi::AgentRequest& request = NewRequest(abi::AgentVerb::kIoctl);
  request.call.address = address;
  CaptureIoctl(request, address);
  return -RunCommand(file, request);
}

int ResolveAddress(const File& file, const ibv_ah_attr& address, std::span<uint8_t> mac) {
  if (!file.live() || !OwnsLibraryState()) return -EIO;
  abi::AgentRequest& request = NewRequest(abi::AgentVerb::kResolve);
  request.call.file = file.state;
  memcpy(request.memory.Add(request.call.address, sizeof address), &address, sizeof address);
  if (const int error = AskAgent()) return -error;
  size_t cursor = 0;
  abi::Pieces::Piece found;
  if (!LastReply().output.Next(cursor, found) || found.bytes.size() != mac.size()) return -EIO;
  memcpy(mac.data(), found.bytes.data(), mac.size());
  return 0;
}

bool AddDescriptor(int fd, File& file) {
  DescriptorSlot* slot = MakeSlot(fd);
  if (slot == nullptr) return false;
  ++file.descriptors;
  RemoveDescriptor(fd);
  slot->file = &file;
  return true;
}

void RemoveDescriptor(int fd) {
  File* file = FileAt(fd);
  if (file == nullptr) return;
  SlotOf(fd)->file = nullptr;
  if (--file->descriptors == 0) CloseFile(*file);
}

}  // namespace vrnic::preload
