#include "clients/preload/system.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "proto/abi/agent.h"

namespace vrnic::preload {
namespace {

pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
// Held by the thread that is next, so that one which makes verb after verb cannot keep it out.
pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
constinit thread_local bool holds_library_lock = false;

// Bare forks are counted, not locked, since a signal handler may fork in the middle of one.
constinit std::atomic<bool> library_used = false;
constinit std::atomic<int> bare_forks = 0;
constinit thread_local int own_bare_forks = 0;

uintptr_t AddressOrZero(long result) { return result == -1 ? 0 : result; }

bool CopyChecked(long call, void* ours, uint64_t address, size_t size) {
  if (size == 0) return true;
  void* theirs = reinterpret_cast<void*>(address);
  const iovec local{ours, size};
  const iovec remote{theirs, size};
  const long copied = syscall(call, gettid(), &local, 1, &remote, 1, 0);
  if (copied >= 0 || errno == EFAULT) return copied == static_cast<long>(size);

  // A sandbox forbids the call. Pages that are not mapped can still be told.
  const Span pages = PagesTouching({address, address + size});
  if (pages.empty() || syscall(SYS_msync, pages.begin, pages.size(), MS_ASYNC) != 0) return false;
  if (call == SYS_process_vm_readv) {
    memcpy(ours, theirs, size);
  } else {
    memcpy(theirs, ours, size);
  }
  return true;
}

void WriteLine(const char* format, va_list arguments) {
  char line[512] = "vrnic: ";
  size_t length = strlen(line);
  vsnprintf(line + length, sizeof line - length - 1, format, arguments);
  length = strlen(line);
  line[length++] = '\n';
  syscall(SYS_write, STDERR_FILENO, line, length);
}

char refusal[sizeof abi::AgentAnswer::text];
size_t refusal_bytes = 0;

}  // namespace

Section::Section() : errno_(errno) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGSYS, SIGTRAP}) sigdelset(&blocked, fault);
  // A program that waits for a stalled daemon can still be ended, if no handler has to run.
  for (const int ending : {SIGINT, SIGTERM}) {
    struct sigaction action;
    if (sigaction(ending, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
      sigdelset(&blocked, ending);
    }
  }
  pthread_sigmask(SIG_BLOCK, &blocked, &signals_);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_);
  library_used = true;
  while (bare_forks > own_bare_forks) sched_yield();
  pthread_mutex_lock(&turnstile);
  pthread_mutex_lock(&library_lock);
  pthread_mutex_unlock(&turnstile);
  holds_library_lock = true;
}

Section::~Section() {
  holds_library_lock = false;
  pthread_mutex_unlock(&library_lock);
  pthread_setcancelstate(cancellation_, nullptr);
  pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  errno = errno_;
}

bool Section::Entered() { return holds_library_lock; }

bool Section::BeginBareFork() {
  if (library_used) return false;
  ++own_bare_forks;
  ++bare_forks;
  if (!library_used) return true;
  EndBareFork();
  return false;
}

void Section::EndBareFork() {
  --bare_forks;
  --own_bare_forks;
}

void Section::ForgetOtherThreads() {
  bare_forks = own_bare_forks;
  turnstile = PTHREAD_MUTEX_INITIALIZER;
}

uintptr_t MapPages(uintptr_t address, size_t size, int protection, int flags, int fd,
                   uint64_t offset) {
  return AddressOrZero(
      syscall(SYS_mmap, address, size, long{protection}, long{flags}, long{fd}, offset));
}

uintptr_t RemapPages(Span pages, int flags, uintptr_t to) {
  return AddressOrZero(syscall(SYS_mremap, pages.begin, pages.size(), pages.size(),
                               long{MREMAP_MAYMOVE | flags}, to));
}

void UnmapPages(Span pages) { syscall(SYS_munmap, pages.begin, pages.size()); }

void ProtectPages(Span pages, int protection) {
  syscall(SYS_mprotect, pages.begin, pages.size(), long{protection});
}

bool AdvisePages(Span pages, int advice) {
  return syscall(SYS_madvise, pages.begin, pages.size(), advice) == 0;
}

void LockPages(Span pages) { syscall(SYS_mlock, pages.begin, pages.size()); }

void UnlockPages(Span pages) { syscall(SYS_munlock, pages.begin, pages.size()); }

bool IsLocked(Span pages) {
  // Linux does nothing for MS_INVALIDATE but refuse it on locked pages.
  return syscall(SYS_msync, pages.begin, pages.size(), MS_INVALIDATE) != 0 && errno == EBUSY;
}

bool CopyFromProgram(void* to, uint64_t address, size_t size) {
  return CopyChecked(SYS_process_vm_readv, to, address, size);
}

bool CopyToProgram(uint64_t address, const void* from, size_t size) {
  return CopyChecked(SYS_process_vm_writev, const_cast<void*>(from), address, size);
}

void Complain(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  WriteLine(format, arguments);
  va_end(arguments);
}

int Refuse(int error, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(refusal, sizeof refusal, format, arguments);
  va_end(arguments);
  refusal_bytes = strlen(refusal);
  const char* explain = getenv("VRNIC_EXPLAIN");
  if (explain != nullptr && strcmp(explain, "1") == 0) Complain("%s", refusal);
  return error;
}

std::span<const char> TakeRefusal() { return {refusal, std::exchange(refusal_bytes, 0)}; }

}  // namespace vrnic::preload
