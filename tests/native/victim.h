// A client in a process of its own, for a test to kill.
#pragma once

#include "tests/native/node.h"

namespace vrnic::test {

inline constexpr std::string_view kVictimFlag = "--be-victim";

class Victim {
 public:
  // It connects a QP of mlx5_1 to `peer`, which is connected to it in turn, and opens a region.
  Victim(const Daemon& daemon, const QueuePair& peer);
  Victim(const Victim&) = delete;
  ~Victim() { Kill(); }

  void Kill();

  uint32_t client_id() const { return greeting_.client_id; }
  RemoteAddress region() const { return greeting_.region; }

  // What the other process runs.
  static int Main(const std::string& runtime_dir);

 private:
  struct Greeting {
    Endpoint endpoint;
    RemoteAddress region;
    uint32_t client_id = 0;
  };

  pid_t pid_ = 0;
  ipc::UniqueFd socket_;
  Greeting greeting_;
};

}  // namespace vrnic::test
