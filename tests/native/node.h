// One end of a test's traffic, and the fixture that most tests start from.
#pragma once

#include <list>
#include <string_view>

#include "tests/native/checks.h"
#include "tests/native/daemon.h"

namespace vrnic::test {

inline constexpr Access kFullAccess = Access::kLocalWrite | Access::kRemoteWrite |
                                      Access::kRemoteRead | Access::kRemoteAtomic |
                                      Access::kBindWindow;
inline constexpr uint32_t kQkey = 0x11112222;
// Gives up after a few tens of milliseconds.
inline constexpr ConnectOptions kImpatient = {.timeout = 12, .retry_count = 1};

enum class MemoryPath { kShared, kPrivate };

// A client of its own, with a context, a domain and a CQ.
class Node {
 public:
  Node(const std::string& runtime_dir, const std::string& device);

  // Of zeros.
  MemoryRegion Region(size_t bytes, Access access = kFullAccess,
                      MemoryPath path = MemoryPath::kShared);
  MemoryRegion RegionWith(std::string_view text, Access access = kFullAccess);
  // On `cq`, unless the options name another.
  QueuePair Qp(QpOptions options = {}) const;
  QueuePair DatagramQp() const;
  const std::string& name() const { return context.device().name(); }
  Route RouteTo(const Node& other) const { return {.destination = other.Gid()}; }
  GidBytes Gid(uint32_t index = kDefaultGidIndex) const;

  Completion Next() const { return Check(cq.Next(kPatience)); }
  bool StaysQuiet() const { return ErrnoOf(cq.Next(kQuiet).status()) == ETIMEDOUT; }
  // Posts the request, and waits for a completion.
  Completion Run(const QueuePair& qp, const SendRequest& request) const;
  AsyncEvent NextEvent() const { return Check(context.WaitForEvent(kPatience)); }

  Client client;
  Context context;
  ProtectionDomain domain;
  CompletionQueue cq;

 private:
  std::list<std::vector<std::byte>> private_memory_;
};

struct Link {
  QueuePair a;
  QueuePair b;
};

Link Connected(const Node& a, const Node& b, const QpOptions& options = {},
               const ConnectOptions& connection = {});

std::string Text(const MemoryRegion& region, size_t offset, size_t length);
inline std::span<const std::byte> Bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

class TwoDevices : public testing::Test {
 protected:
  Daemon daemon{{"--model", "mlx5", "--model", "mlx5"}};
  Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  Node a{daemon.runtime_dir(), "mlx5_0"};
  Node b{daemon.runtime_dir(), "mlx5_1"};
};

}  // namespace vrnic::test
