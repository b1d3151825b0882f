#include "tests/hosts/fork_handlers.h"

#include <pthread.h>

namespace vrnic::hosts {

void (*before_fork)() = nullptr;
void (*after_fork_in_child)() = nullptr;

namespace {

void CallIfSet(void (*handler)()) {
  if (handler != nullptr) handler();
}

[[gnu::constructor]] void RegisterHandlers() {
  pthread_atfork([] { CallIfSet(before_fork); }, nullptr, [] { CallIfSet(after_fork_in_child); });
}

}  // namespace
}  // namespace vrnic::hosts
