// Serves the attach socket of proto/abi/attach.h.
#pragma once

#include <optional>

#include "daemon/control/acceptor.h"
#include "daemon/control/client_registry.h"
#include "daemon/engine/thread_group.h"

namespace vrnic::daemon {

// Each connection has a thread, since even closing a descriptor that a client passed can block.
class AttachServer {
 public:
  AttachServer(ipc::UniqueFd listener, Inventory& inventory, ClientRegistry& clients);
  ~AttachServer() { Stop(); }

  // Ends every client. Returns false if one's thread is stuck; nothing that it uses may then be
  // destroyed.
  bool Stop();

 private:
  void Admit(ipc::UniqueFd socket, uid_t user);

  ipc::UniqueFd stop_;  // Readable once every thread is to end.
  Inventory& inventory_;
  ClientRegistry& clients_;
  ThreadGroup connections_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace vrnic::daemon
