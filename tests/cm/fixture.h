// Stock librdmacm, with owners for its objects and bounded waits.
#pragma once

#include <gmock/gmock.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <memory>
#include <string>

namespace vrnic::test {

inline constexpr char kFirstDevice[] = "127.0.0.1";
inline constexpr char kSecondDevice[] = "127.0.1.1";  // On another shard.
inline constexpr char kOtherFabric[] = "127.0.2.1";

// Only a failing test waits this long.
inline constexpr int kPatienceMs = 15'000;

// The errno of a call that returned `result`, or 0.
inline int ErrnoOf(ssize_t result) { return result < 0 ? errno : 0; }

// Whether a thread comes to wait in that system call. Its id is 0 until it has started.
bool SoonWaitsIn(const std::atomic<pid_t>& thread, int system_call);
// Sends SIGSTOP, and waits for it to take effect.
bool StopProcess(pid_t pid);

class Address {
 public:
  explicit Address(const std::string& host, uint16_t port = 0);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }

 private:
  sockaddr_storage storage_{};
};

std::string HostOf(const sockaddr* address);

// A copy of an event, which has been acknowledged.
struct Event : rdma_cm_event {
  std::string private_data;
};

MATCHER_P2(IsEvent, type, status, "") {
  *result_listener << rdma_event_str(arg.event) << " with status " << arg.status;
  return arg.event == type && arg.status == status;
}
inline auto IsEvent(rdma_cm_event_type type) { return IsEvent(type, 0); }

class Channel {
 public:
  Channel();
  rdma_event_channel* get() const { return channel_.get(); }
  int fd() const { return channel_->fd; }

  bool Readable(int patience_ms = 0) const;
  // Throws if none comes.
  Event Next() const;

 private:
  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel_;
};

// An id, and its QP and buffer if it is given them.
class Id {
 public:
  explicit Id(const Channel& channel, rdma_port_space space = RDMA_PS_TCP);
  // Takes the id that came with a request.
  explicit Id(const Event& request);
  Id(const Id&) = delete;
  ~Id();

  rdma_cm_id* get() const { return id_; }
  rdma_cm_id* operator->() const { return id_; }
  uint16_t port() const { return ntohs(rdma_get_src_port(id_)); }
  std::string device() const { return ibv_get_device_name(id_->verbs->device); }

  // Each returns an errno.
  int Bind(const std::string& host, uint16_t port = 0) const;
  int Resolve(const std::string& host, uint16_t port, const char* source = nullptr) const;
  template <typename T>
  int SetOption(int option, T value) const {
    return ErrnoOf(rdma_set_option(id_, RDMA_OPTION_ID, option, &value, sizeof value));
  }

  // Each throws if it fails.
  void Listen(const std::string& host, int backlog = 0) const;
  // Resolves the address and the route, and makes a QP.
  void Prepare(const Channel& channel, const std::string& host, uint16_t port,
               const char* source = nullptr);
  // It has one receive posted.
  void MakeQp();
  void Send(const std::string& text) const;
  void SendTo(const rdma_ud_param& peer, const std::string& text) const;
  std::string Receive() const;
  ibv_qp_attr QueryQp() const;

 private:
  static constexpr size_t kBufferBytes = 256;

  rdma_cm_id* id_ = nullptr;
  std::unique_ptr<char[]> buffer_;
  ibv_mr* region_ = nullptr;
};

// `private_data` must outlive the result.
rdma_conn_param Parameters(std::string_view private_data = {});
// `text`, filled up with zeros.
std::string Padded(std::string text, size_t size);

// A listener, and a client that is on its way to it.
struct Pair {
  explicit Pair(const std::string& listen_on = kFirstDevice, rdma_port_space space = RDMA_PS_TCP);

  // Connects, and takes the request.
  Event Request(const std::string& host = kFirstDevice, const char* source = nullptr,
                rdma_conn_param parameters = Parameters());
  // Accepts it, and waits until both ends are established.
  void Establish(rdma_conn_param parameters = Parameters());

  Channel server_channel;
  Channel client_channel;
  Id listener;
  Id client;
  std::unique_ptr<Id> server;
  Event reply{};  // The client's ESTABLISHED.
};

}  // namespace vrnic::test
