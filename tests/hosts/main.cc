// With --sandboxed, the tests run as they would in a strict container on an older kernel.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/hosts/support.h"

namespace vrnic::hosts {
namespace {

void EnterSandbox() {
  constexpr uint32_t kProcmapQuery = 0xc0686611;
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_userfaultfd, 6, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ioctl, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ, kProcmapQuery, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
  };
  const sock_fprog filter{std::size(rules), rules};
  Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
        "entering the sandbox");
}

}  // namespace

bool HasUserfault() {
  const auto fd = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_WP_HUGETLBFS_SHMEM};
  const bool usable = ioctl(fd, UFFDIO_API, &api) == 0;
  close(fd);
  return usable;
}

}  // namespace vrnic::hosts

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (argc > 1 && strcmp(argv[1], "--sandboxed") == 0) vrnic::hosts::EnterSandbox();
  return RUN_ALL_TESTS();
}
