#include "clients/cli/command.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

constexpr int kRelayedSignals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                   SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

// A handler may run on any of gRPC's threads, so it only writes the signal's number here.
// The pipe lasts as long as the handlers do: until the process ends.
int signal_pipe[2];

void NoteSignal(int signal, siginfo_t* info, void* /*context*/) {
  // The terminal signals its whole foreground group, so the command has these already.
  if (info->si_code == SI_KERNEL && signal != SIGHUP && signal != SIGALRM) return;
  const int saved = errno;
  const auto number = static_cast<char>(signal);
  std::ignore = write(signal_pipe[1], &number, 1);
  errno = saved;
}

// Returns the signals now caught. One that is ignored, as under nohup, stays so for the command.
std::vector<int> CatchSignals() {
  struct sigaction action {};
  action.sa_sigaction = NoteSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGCHLD, &action, nullptr);
  std::vector<int> caught;
  for (const int signal : kRelayedSignals) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler == SIG_IGN) continue;
    sigaction(signal, &action, nullptr);
    caught.push_back(signal);
  }
  return caught;
}

absl::StatusOr<pid_t> StartCommand(const std::vector<std::string>& arguments,
                                   const Variables& variables) {
  // The child must not run our handlers before it has put the defaults back.
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &usual);
  const std::vector<int> caught = CatchSignals();
  absl::StatusOr<pid_t> child = Spawn(arguments, [&, parent = getpid()] {
    SignalWhenOrphaned(parent, SIGKILL);  // The one signal that cannot be passed on.
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    for (const int number : caught) signal(number, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  });
  sigdelset(&usual, SIGCHLD);
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  return child;
}

}  // namespace

absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& arguments,
                            const std::function<void()>& prepare) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  const pid_t child = fork();
  if (child < 0) return SystemError("cannot start " + arguments[0]);
  if (child > 0) return child;
  prepare();
  execvp(argv[0], argv.data());
  const int error = errno;
  dprintf(STDERR_FILENO, "vrnic: cannot run %s: %s\n", argv[0], strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

void SignalWhenOrphaned(pid_t parent, int signal) {
  prctl(PR_SET_PDEATHSIG, signal);
  if (getppid() != parent) _exit(128 + signal);
}

int ShellStatus(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void DieIfInterrupted(int wait_status) {
  const int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  if (number != SIGINT && number != SIGQUIT) return;
  prctl(PR_SET_DUMPABLE, 0);  // A core of vrnic would replace the command's.
  signal(number, SIG_DFL);
  raise(number);
}

absl::StatusOr<int> RunCommand(const std::vector<std::string>& arguments,
                               const Variables& variables, int watched,
                               const std::function<void()>& on_hangup) {
  if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) != 0) return SystemError("cannot make a pipe");
  VRNIC_ASSIGN_OR_RETURN(const pid_t child, StartCommand(arguments, variables));

  pollfd sources[] = {{.fd = signal_pipe[0], .events = POLLIN}, {.fd = watched, .events = POLLIN}};
  for (;;) {
    if (TEMP_FAILURE_RETRY(poll(sources, std::size(sources), -1)) < 0) {
      return SystemError("cannot wait for the command");
    }
    if (sources[1].revents != 0) {
      on_hangup();
      sources[1].fd = -1;
    }
    for (char number = 0; read(signal_pipe[0], &number, 1) == 1;) {
      if (number != SIGCHLD) kill(child, number);
    }
    int status = 0;
    if (waitpid(child, &status, WNOHANG) == child) return status;
  }
}

}  // namespace vrnic::cli
