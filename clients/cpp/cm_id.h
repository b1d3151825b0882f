// An rdma_cm id with a channel of its own, as far as iWARP needs one. Internal to libvrnic.
#pragma once

#include <memory>
#include <string>

#include "clients/cpp/iwarp.h"
#include "clients/cpp/session.h"

namespace vrnic::internal {

class CmId : public std::enable_shared_from_this<CmId> {
 public:
  static absl::StatusOr<std::shared_ptr<CmId>> Create(std::shared_ptr<Session> session);
  // Only sends the request. Complete waits for the reply, and returns its private data.
  static absl::StatusOr<std::shared_ptr<CmId>> Dial(const QueuePair& qp, const std::string& address,
                                                    uint16_t port, const IwarpOptions& options);
  absl::StatusOr<std::string> Complete(const QueuePair& qp, absl::Duration timeout);

  // Returns the port.
  absl::StatusOr<uint16_t> Listen(const std::string& address, uint16_t port);
  absl::StatusOr<std::string> Accept(const QueuePair& qp, const IwarpOptions& options);

  explicit CmId(std::shared_ptr<Session> session) : session_(std::move(session)) {}
  CmId(const CmId&) = delete;
  ~CmId();

 private:
  absl::Status OpenChannel();
  static absl::StatusOr<std::shared_ptr<CmId>> Resolve(const QueuePair& qp, uint32_t own_port,
                                                       const v1::SocketAddress& peer);
  absl::Status CheckDevice(const QueuePair& qp);
  // Any other event is an error.
  absl::StatusOr<v1::CmEvent> Await(v1::CmEventType type, absl::Duration timeout);
  // Makes the call on this id, lending sockets if the daemon asks for them.
  template <typename Request>
  absl::Status Call(Method<Cm, Request, v1::Done> method, Request request);

  const std::shared_ptr<Session> session_;
  v1::CmIdRef reference_;
  ipc::UniqueFd events_;
};

// The IPv4 address of a port that other devices of the daemon are surest to reach.
absl::StatusOr<std::string> InnermostAddress(const Context& context, uint32_t port);
absl::Status ConnectOnIwarp(const QueuePair& a, const QueuePair& b, const ConnectOptions& options);

}  // namespace vrnic::internal
