// The CM channels of one client.
#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "daemon/cm/channel.h"

namespace vrnic::daemon {

class CmHost;

// It needs its client's call lock. Closing takes the CmHost's lock by itself.
class CmChannels {
 public:
  CmChannels(uint32_t client, uint64_t namespace_id, uint32_t uid)
      : owner_{.namespace_id = namespace_id, .privileged = uid == 0, .caller = {client}} {}
  CmChannels(const CmChannels&) = delete;

  // Sets `descriptor` to the client's.
  absl::StatusOr<uint32_t> Open(CmHost& host, ipc::UniqueFd& descriptor);
  absl::StatusOr<CmChannel*> Find(uint32_t number) const;
  absl::Status Close(uint32_t number);
  void CloseAll();

  // These alone are for any thread, and need no call lock.
  absl::Status LendSocket(ipc::UniqueFd socket);
  std::vector<SocketAddress> Listeners() const;

 private:
  CmOwner owner_;
  std::atomic<CmHost*> host_ = nullptr;
  std::map<uint32_t, std::unique_ptr<CmChannel>> channels_;
  uint32_t opened_ = 0;
};

}  // namespace vrnic::daemon
