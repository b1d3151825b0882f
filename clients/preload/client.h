// The process as a client: its connections to the daemon and to the agent.
// Each function that returns an int returns an errno, or 0.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "proto/abi/agent.h"
#include "proto/abi/attach.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::preload {

// Numbers the times that this process has become a client; 0 while it is none. Whatever was made
// under another attachment went with a daemon that has died, or belongs to the parent process.
inline constinit std::atomic<uint64_t> current_attachment = 0;

// Becomes a client, unless this process is one. If it cannot, says once on stderr what to do.
int Attach();

// False in a child made by vfork or clone, which sees the library's state but must not change it.
// Needs no lock.
bool OwnsLibraryState();

// Ends the attachment, with a line on stderr, if the daemon has gone. Needs no lock.
void CheckDaemon();

// The child of a fork starts as no client.
void DetachAfterFork();

const char* RuntimeDir();

// The one request there is, emptied.
abi::AgentRequest& NewRequest(abi::AgentVerb verb);

// Sends that request, again if the agent dies over it. A reply that is a refusal gives its errno.
int AskAgent(ipc::UniqueFd* received = nullptr);
const abi::AgentReply& LastReply();

// Whether the daemon wants notes of every post and poll.
bool IsChecked();
// For the attach socket's verbs that have a body.
void Tell(abi::AttachVerb verb, uint32_t argument, std::span<const std::byte> body);

int ClaimDescriptor(uint32_t ticket, ipc::UniqueFd& claimed);
int ShareSegment(int memfd, uint32_t& id);
int LendSockets();
int LendFile(int fd, uint32_t& ticket);
void WithdrawSegment(uint32_t id);

}  // namespace vrnic::preload
