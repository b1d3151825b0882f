// Child processes, and above all the user's command, for which vrnic stands in.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/environment.h"

namespace vrnic::cli {

// Runs `prepare` in a new process, and then the program. If that cannot be run, the process says
// why and exits as a shell does, with 126 or 127.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& arguments,
                            const std::function<void()>& prepare);

// For a process just forked from `parent`: it is to get `signal` once that has ended.
void SignalWhenOrphaned(pid_t parent, int signal);

// A status from waitpid as a shell reports it: the exit code, or 128 plus the signal.
int ShellStatus(int wait_status);

// Ends this process with SIGINT or SIGQUIT if that is what ended the command. A shell takes any
// exit code to mean that the key was handled, and goes on with its script.
void DieIfInterrupted(int wait_status);

// Runs a command with `variables` set, passes signals on to it, and returns its wait status.
// Calls `on_hangup` once if the socket `watched` hangs up meanwhile.
absl::StatusOr<int> RunCommand(const std::vector<std::string>& arguments,
                               const Variables& variables, int watched,
                               const std::function<void()>& on_hangup);

}  // namespace vrnic::cli
