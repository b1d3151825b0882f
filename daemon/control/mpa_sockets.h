// iWARP's TCP sockets until a QP has them: those that listen, and those that exchange MPA frames.
// One thread at a time, and no call waits.
#pragma once

#include <map>
#include <string>

#include "daemon/cm/connector.h"
#include "daemon/fabric/tcp_socket.h"
#include "daemon/wire/mpa_frame.h"

namespace vrnic::daemon {

class MpaSockets {
 public:
  // It may call the sockets from these.
  class User {
   public:
    // The id that a new connection is to have. With none it is closed.
    virtual std::optional<ConnectionId> OnCall(uint64_t namespace_id, const SocketAddress& local,
                                               const SocketAddress& remote) = 0;
    virtual void OnFrame(ConnectionId id, const MpaFrame& frame) = 0;
    virtual void OnEnd(ConnectionId id, int error) = 0;

   protected:
    ~User() = default;
  };

  explicit MpaSockets(User& user);

  // Readable while Poll has something to do.
  int descriptor() const { return epoll_.get(); }
  void Poll();

  absl::Status AddListener(uint32_t handle, uint64_t namespace_id, TcpSocket socket);
  void RemoveListener(uint32_t handle);

  // `socket` has begun to connect.
  absl::Status AddDialled(ConnectionId id, TcpSocket socket, const MpaFrame& request);
  // A socket that has sent nothing has room for a frame.
  void Send(ConnectionId id, const MpaFrame& frame);
  // Not valid if there is none. Nothing after the peer's frame has been read from it.
  TcpSocket Take(ConnectionId id);

 private:
  struct Listener {
    uint64_t namespace_id = 0;
    TcpSocket socket;
  };

  struct Handshake {
    TcpSocket socket;
    bool dialled = false;
    bool framed = false;  // The peer's frame has been passed on.
    std::string unsent;
    std::string received;
  };

  absl::Status Watch(int operation, const TcpSocket& socket, uint64_t name);
  void AcceptCalls(uint32_t handle);
  void Advance(ConnectionId id, uint32_t events);
  // Returns an errno, or 0 once the peer's frame is whole.
  static int Exchange(Handshake& handshake);

  User& user_;
  ipc::UniqueFd epoll_;
  std::map<uint32_t, Listener> listeners_;
  std::map<ConnectionId, Handshake> handshakes_;
};

}  // namespace vrnic::daemon
