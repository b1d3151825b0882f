#include "daemon/telemetry/http_server.h"

#include <httplib.h>

#include "absl/strings/strip.h"
#include "daemon/telemetry/routes.h"
#include "proto/ipc/host_port.h"

namespace vrnic::daemon {

HttpServer::HttpServer() : server_(std::make_unique<httplib::Server>()) {}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              const Watched& watched) {
  VRNIC_ASSIGN_OR_RETURN(const HostPort wanted, HostPort::Parse(address));
  int port = wanted.port;
  const std::string host(absl::StripSuffix(absl::StripPrefix(wanted.host, "["), "]"));

  auto http = std::make_unique<HttpServer>();
  httplib::Server& server = *http->server_;
  // A connection has a thread to itself, and a browser opens six, some of which it never uses.
  server.new_task_queue = [] { return std::make_unique<httplib::ThreadPool>(12).release(); };
  server.set_keep_alive_max_count(1);
  server.set_keep_alive_timeout(1);
  server.set_payload_max_length(0);
  // The library's default, SO_REUSEPORT, would let two daemons share a port unawares.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  AddRoutes(server, watched, http->ready_);

  errno = EADDRNOTAVAIL;
  port = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (port < 0) return SystemError("cannot serve HTTP on " + address);
  http->address_ = wanted.host + ":" + std::to_string(port);
  http->thread_ = std::thread([self = http.get()] {
    self->server_->listen_after_bind();
    self->ended_ = true;
  });
  // Stopping a server that has yet to run does nothing.
  while (!server.is_running() && !http->ended_) std::this_thread::yield();
  return http;
}

HttpServer::~HttpServer() {
  server_->stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace vrnic::daemon
