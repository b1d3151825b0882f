// buggy NAME...: runs each of these small, faulty programs in a process of its own, and prints its
// name and pid. It exits with 0 if each went wrong in the way that it was meant to.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/lab/buggy/pair.h"

namespace {

constexpr unsigned kPatienceSeconds = 60;

const buggy::Program* Find(std::string_view name) {
  for (const auto programs : {buggy::FailingPrograms(), buggy::LuckyPrograms()}) {
    for (const buggy::Program& program : programs) {
      if (program.name == name) return &program;
    }
  }
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  int exit_status = 0;
  for (const char* name : std::span(argv, argc).subspan(1)) {
    const buggy::Program* program = Find(name);
    buggy::Must(program != nullptr, name);
    const pid_t child = fork();
    if (child == 0) {
      alarm(kPatienceSeconds);
      program->run();
      exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    dprintf(STDOUT_FILENO, "%s %d\n", name, child);
    if (status == 0) continue;
    dprintf(STDERR_FILENO, "buggy: %s ended with wait status %d\n", name, status);
    exit_status = 2;
  }
  return exit_status;
}
