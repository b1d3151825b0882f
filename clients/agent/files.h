// The kinds of file that the agent serves, and what each does with a system call.
#pragma once

#include "clients/agent/exchange.h"

namespace vrnic::agent {

// Serves kOpen, kWrite, kIoctl and kClose.
absl::Status ServeFile(Exchange& exchange);

absl::Status OpenVerbsFile(Exchange& exchange, const std::string& name);
absl::Status WriteVerbsFile(Exchange& exchange);
absl::Status IoctlVerbsFile(Exchange& exchange);
absl::Status CloseVerbsFile(Exchange& exchange);
absl::Status CloseCompletionChannel(Exchange& exchange);

absl::Status WriteNetlink(Exchange& exchange);

}  // namespace vrnic::agent
