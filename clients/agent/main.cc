// vrnic-agent stands in for the kernel: it turns what preloaded programs say to RDMA files into
// calls to vrnicd.
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "clients/agent/server.h"
#include "proto/abi/runtime_dir.h"

int main(int argc, char** argv) {
  int listening = 0;
  socklen_t size = sizeof listening;
  getsockopt(vrnic::abi::kAgentListenerFd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
  if (argc != 3 || std::string_view(argv[1]) != "--runtime-dir" || listening == 0) {
    fputs("vrnic-agent is started by vrnicd, with --runtime-dir DIR and a listening socket\n",
          stderr);
    return 2;
  }
  vrnic::agent::Run(argv[2]);
}
