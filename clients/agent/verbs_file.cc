// /dev/infiniband/uverbsN: opening it, closing it, and the framing of commands that are written.
#include <fcntl.h>

#include <bit>

#include "clients/agent/commands.h"
#include "clients/agent/device_attributes.h"
#include "clients/agent/files.h"
#include "clients/agent/provider.h"
#include "proto/ipc/attach_client.h"

namespace vrnic::agent {
namespace {

absl::StatusOr<CommandBuffers> FramePlain(const CommandEntry& entry,
                                          const ib_uverbs_cmd_hdr& header, Bytes body) {
  if (header.in_words * size_t{4} != sizeof header + body.size()) {
    return Error(EINVAL, "the command's header does not give its length");
  }
  const uint64_t response_bytes = header.out_words * uint64_t{4};
  if (body.size() < entry.request_bytes || response_bytes < entry.response_bytes) {
    return Error(ENOSPC, "the command %u or its response is too short", entry.number);
  }
  CommandBuffers buffers{body.first(entry.request_bytes), body.subspan(entry.request_bytes)};
  if (entry.response_bytes != 0) {
    const auto response = Decode<uint64_t>(body);
    buffers.response = {response, entry.response_bytes};
    buffers.provider_response = {response + entry.response_bytes,
                                 response_bytes - entry.response_bytes};
  }
  return buffers;
}

absl::StatusOr<CommandBuffers> FrameExtended(const ib_uverbs_cmd_hdr& header, Bytes body) {
  const auto more = Decode<ib_uverbs_ex_cmd_hdr>(body);
  const size_t request_bytes = header.in_words * size_t{8};
  if (sizeof more + request_bytes + more.provider_in_words * size_t{8} != body.size()) {
    return Error(EINVAL, "the command's headers do not give its length");
  }
  const Range response{more.response, header.out_words * uint64_t{8}};
  const Range provider_response{response.address + response.length,
                                more.provider_out_words * uint64_t{8}};
  const bool has_room = response.length + provider_response.length != 0;
  if (more.cmd_hdr_reserved != 0 || has_room != (more.response != 0)) {
    return Error(EINVAL, "the command's extended header is malformed");
  }
  body = body.subspan(sizeof more);
  return CommandBuffers{body.first(request_bytes), body.subspan(request_bytes), response,
                        provider_response};
}

}  // namespace

// The descriptor is a real, sparse memfd, so that a provider's mmap of its registers works with no
// help: UCX takes mmap over. O_APPEND makes a write() that escapes the library fail.
absl::Status OpenVerbsFile(Exchange& exchange, const std::string& name) {
  VRNIC_ASSIGN_OR_RETURN(const auto listing, exchange.ListDevices());
  for (const v1::Device& device : listing.devices()) {
    if (VerbsFileName(device) != name) continue;
    VRNIC_ASSIGN_OR_RETURN(const Provider* provider, FindProvider(device));
    ipc::UniqueFd registers = ipc::CreateSealedMemory("vrnic-uverbs", provider->FileBytes());
    if (!registers.valid()) return SystemError("making the device's file");
    VRNIC_RETURN_IF_ERROR(provider->FillRegisters(registers.get()));
    if (fcntl(registers.get(), F_SETFL, O_APPEND) != 0) return SystemError("setting O_APPEND");
    exchange.passed() = std::move(registers);
    const uint32_t clock_bits = std::bit_width(provider->timestamp_mask());
    exchange.answer().file = {
        .kind = abi::FileKind::kVerbs,
        .device_number = VerbsDeviceNumber(device),
        .clock_bits = HasFeature(device, v1::FEATURE_TIMESTAMPS) ? clock_bits : 0,
        .device_index = device.index(),
        .driver = provider->driver()};
    return absl::OkStatus();
  }
  return Error(ENOENT, "no device has /dev/infiniband/%s", name);
}

absl::Status WriteVerbsFile(Exchange& exchange) {
  VRNIC_ASSIGN_OR_RETURN(const Bytes bytes,
                         exchange.Read(exchange.call().address, exchange.call().length));
  const auto header = Decode<ib_uverbs_cmd_hdr>(bytes);
  if (bytes.size() < sizeof header) return Error(EINVAL, "the command is shorter than its header");
  VRNIC_ASSIGN_OR_RETURN(const CommandEntry* entry, FindCommand(header.command));
  const Bytes body = bytes.subspan(sizeof header);
  VRNIC_ASSIGN_OR_RETURN(const CommandBuffers buffers, entry->extended()
                                                           ? FrameExtended(header, body)
                                                           : FramePlain(*entry, header, body));
  return RunCommand(exchange, *entry, buffers);
}

absl::Status CloseVerbsFile(Exchange& exchange) {
  if (exchange.call().file.has_context == 0) return absl::OkStatus();
  v1::ContextRef context;
  context.set_context(exchange.call().file.context);
  return exchange.Change(Verbs::kCloseContext, context).status();
}

absl::Status CloseCompletionChannel(Exchange& exchange) {
  v1::ObjectRef channel;
  channel.set_context(exchange.call().file.context);
  channel.set_handle(exchange.call().file.handle);
  return exchange.Change(Verbs::kDestroyCompletionChannel, channel).status();
}

}  // namespace vrnic::agent
