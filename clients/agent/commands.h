// The uverbs commands that are served, and the table that leads to them.
#pragma once

#include <rdma/ib_user_verbs.h>

#include "clients/agent/command.h"

namespace vrnic::agent {

struct CommandEntry {
  uint32_t number;  // With IB_USER_VERBS_CMD_FLAG_EXTENDED for an extended command.
  absl::Status (*handler)(Command&);
  uint32_t request_bytes;         // The least that the core request may have,
  uint32_t response_bytes;        // and the core response.
  uint32_t newest_request_bytes;  // Whatever follows this much must be zero.

  bool extended() const { return (number & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0; }
};

absl::StatusOr<const CommandEntry*> FindCommand(uint32_t number);
absl::Status RunCommand(Exchange& exchange, const CommandEntry& entry,
                        const CommandBuffers& buffers);

// EINVAL until the file has had its GET_CONTEXT.
absl::Status RequireContext(const Exchange& exchange);

// The file's device. It is no verb, so it needs no context, and no injected fault refuses it.
absl::StatusOr<v1::Device> ListedDevice(Command& command);

// device_commands.cc
absl::Status GetContext(Command& command);
absl::Status QueryDevice(Command& command);
absl::Status QueryDeviceExtended(Command& command);
absl::Status QueryPort(Command& command);

// memory_commands.cc
absl::Status AllocatePd(Command& command);
absl::Status DeallocatePd(Command& command);
absl::Status RegisterMr(Command& command);
absl::Status ReregisterMr(Command& command);
absl::Status DeregisterMr(Command& command);
absl::Status AllocateMw(Command& command);
absl::Status DeallocateMw(Command& command);

// queue_commands.cc
absl::Status CreateCompletionChannel(Command& command);
absl::Status CreateCq(Command& command);
absl::Status CreateCqExtended(Command& command);
absl::Status ResizeCq(Command& command);
absl::Status ModerateCq(Command& command);
absl::Status DestroyCq(Command& command);
absl::Status CreateSrq(Command& command);
absl::Status CreateTypedSrq(Command& command);
absl::Status ModifySrq(Command& command);
absl::Status QuerySrq(Command& command);
absl::Status DestroySrq(Command& command);

// qp_commands.cc
absl::Status CreateQp(Command& command);
absl::Status CreateQpExtended(Command& command);
absl::Status ModifyQp(Command& command);
absl::Status ModifyQpExtended(Command& command);
absl::Status QueryQp(Command& command);
absl::Status DestroyQp(Command& command);
absl::Status CreateAh(Command& command);
absl::Status ResolveAddress(Exchange& exchange);
absl::Status DestroyAh(Command& command);
absl::Status AttachMulticast(Command& command);
absl::Status DetachMulticast(Command& command);

// xrc_commands.cc
absl::Status OpenXrcDomain(Command& command);
absl::Status CloseXrcDomain(Command& command);
// `object` is the command's user_handle.
absl::Status CreateXrcQp(Command& command, uint32_t domain, uint64_t object);
absl::Status OpenQp(Command& command);

// flow_commands.cc
absl::Status CreateFlow(Command& command);
absl::Status DestroyFlow(Command& command);

// rss_commands.cc
absl::Status CreateWq(Command& command);
absl::Status ModifyWq(Command& command);
absl::Status DestroyWq(Command& command);
absl::Status CreateIndirectionTable(Command& command);
absl::Status DestroyIndirectionTable(Command& command);
absl::Status CreateRssQp(Command& command, const ib_uverbs_ex_create_qp& given);

}  // namespace vrnic::agent
