// Standing in for a function of libc.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace vrnic::preload {

// The definition that the program would have called without this library.
template <typename Function>
class NextDefinition {
 public:
  constexpr explicit NextDefinition(const char* name) : name_(name) {}

  template <typename... Arguments>
  auto operator()(Arguments... arguments) {
    return Resolve()(arguments...);
  }

  Function* Resolve() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) {
      function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

}  // namespace vrnic::preload

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.

// Begins the definition of the exported symbol `name`. The label keeps it apart from the
// declarations in libc's headers, whose attributes differ between versions.
#define VRNIC_EXPORT(result, name, parameters)                                        \
  extern "C" [[gnu::visibility("default")]] result Hook_##name parameters asm(#name); \
  result Hook_##name parameters

// The same, and the body can call next_`name`. That is looked up on loading, since dlsym is not
// safe in a signal handler.
#define VRNIC_HOOK(result, name, parameters)                                   \
  constinit NextDefinition<result parameters> next_##name(#name);              \
  [[gnu::constructor]] static void Resolve_##name() { next_##name.Resolve(); } \
  VRNIC_EXPORT(result, name, parameters)

// NOLINTEND(bugprone-macro-parentheses)
