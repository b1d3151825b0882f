#include "clients/agent/files.h"

#include <string_view>

#include "clients/agent/cm_file.h"
#include "clients/agent/commands.h"

namespace vrnic::agent {
namespace {

struct FileOperations {
  abi::FileKind kind;
  std::string_view device_prefix;  // Of its names in /dev/infiniband, if it has any.
  absl::Status (*open)(Exchange&, const std::string& name);
  absl::Status (*write)(Exchange&);
  absl::Status (*ioctl)(Exchange&);
  absl::Status (*close)(Exchange&);
};

constexpr FileOperations kFileOperations[] = {
    {.kind = abi::FileKind::kVerbs,
     .device_prefix = "uverbs",
     .open = OpenVerbsFile,
     .write = WriteVerbsFile,
     .ioctl = IoctlVerbsFile,
     .close = CloseVerbsFile},
    {.kind = abi::FileKind::kCompletionChannel, .close = CloseCompletionChannel},
    {.kind = abi::FileKind::kNetlink, .write = WriteNetlink},
    {.kind = abi::FileKind::kCm,
     .device_prefix = kCmFileName,
     .open = OpenCmFile,
     .write = WriteCmFile,
     .close = CloseCmFile},
};

absl::Status OpenFile(Exchange& exchange) {
  const abi::AgentCall& call = exchange.call();
  const std::string name(call.name, strnlen(call.name, sizeof call.name));
  for (const FileOperations& file : kFileOperations) {
    if (!file.device_prefix.empty() && name.starts_with(file.device_prefix)) {
      return file.open(exchange, name);
    }
  }
  return Error(ENOENT, "vrnic has no /dev/infiniband/%s", name);
}

}  // namespace

absl::Status ServeFile(Exchange& exchange) {
  const abi::AgentCall& call = exchange.call();
  if (call.verb == abi::AgentVerb::kOpen) return OpenFile(exchange);
  const auto* file = std::ranges::find(kFileOperations, call.file.kind, &FileOperations::kind);
  if (file == std::end(kFileOperations)) return Error(EBADF, "that is no RDMA file");
  switch (call.verb) {
    case abi::AgentVerb::kWrite:
      return file->write ? file->write(exchange) : Error(EINVAL, "the file cannot be written");
    case abi::AgentVerb::kIoctl:
      return file->ioctl ? file->ioctl(exchange) : Error(ENOTTY, "the file has no ioctl");
    case abi::AgentVerb::kClose:
      return file->close ? file->close(exchange) : absl::OkStatus();
    case abi::AgentVerb::kResolve:
      return ResolveAddress(exchange);
    default:
      return Error(EINVAL, "the agent has no verb %u", static_cast<uint32_t>(call.verb));
  }
}

}  // namespace vrnic::agent
