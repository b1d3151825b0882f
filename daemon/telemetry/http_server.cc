#include "daemon/telemetry/http_server.h"

#include <httplib.h>

#include <condition_variable>
#include <mutex>

#include "daemon/telemetry/routes.h"
#include "proto/ipc/host_port.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {
namespace {

// The library would read and keep a request's lines for as long as they come.
class BoundedRequest final : public httplib::Stream {
 public:
  explicit BoundedRequest(httplib::Stream& stream) : stream_(stream) {}

  ssize_t read(char* bytes, size_t size) override {
    if (left_ <= 0 || Clock::now() > deadline_) return -1;
    const ssize_t count = stream_.read(bytes, size);
    if (count > 0) left_ -= count;
    return count;
  }

  ssize_t write(const char* bytes, size_t size) override { return stream_.write(bytes, size); }
  bool is_readable() const override { return stream_.is_readable(); }
  bool is_writable() const override { return stream_.is_writable(); }
  socket_t socket() const override { return stream_.socket(); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override {
    stream_.get_remote_ip_and_port(ip, port);
  }
  void get_local_ip_and_port(std::string& ip, int& port) const override {
    stream_.get_local_ip_and_port(ip, port);
  }

 private:
  httplib::Stream& stream_;
  ssize_t left_ = 64 << 10;
  const Instant deadline_ = Clock::now() + std::chrono::seconds(5);
};

// Serves one request on each connection.
class OneRequestServer final : public httplib::Server {
  bool process_and_close_socket(socket_t socket) override {
    const ipc::UniqueFd connection(socket);
    const auto serve = [this](httplib::Stream& stream) {
      BoundedRequest request(stream);
      bool closed = false;
      return process_request(request, /*close_connection=*/true, closed, nullptr);
    };
    return svr_sock_ != INVALID_SOCKET &&
           httplib::detail::process_client_socket(socket, /*read_timeout_sec=*/1, 0,
                                                  write_timeout_sec_, 0, serve);
  }
};

// The library's pool would accept callers until they had all of the daemon's descriptors. This one
// leaves the rest with the kernel.
class BoundedPool final : public httplib::TaskQueue {
 public:
  void enqueue(std::function<void()> serve) override {
    std::unique_lock lock(mutex_);
    served_.wait(lock, [this] { return connections_ < kMostHttpConnections; });
    ++connections_;
    threads_.enqueue([this, serve = std::move(serve)] {
      serve();
      const std::lock_guard served(mutex_);
      --connections_;
      served_.notify_one();
    });
  }
  void shutdown() override { threads_.shutdown(); }

 private:
  static constexpr size_t kMostHttpConnections = 64;

  std::mutex mutex_;
  std::condition_variable served_;
  size_t connections_ = 0;
  // A connection has a thread to itself, and a browser opens six, some of which it never uses.
  httplib::ThreadPool threads_{12};
};

}  // namespace

HttpServer::HttpServer() : server_(std::make_unique<OneRequestServer>()) {}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              const Watched& watched) {
  VRNIC_ASSIGN_OR_RETURN(const HostPort wanted, HostPort::Parse(address));
  int port = wanted.port;
  std::string host = wanted.host;
  std::erase(host, '[');
  std::erase(host, ']');

  auto http = std::make_unique<HttpServer>();
  httplib::Server& server = *http->server_;
  server.new_task_queue = [] { return std::make_unique<BoundedPool>().release(); };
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
