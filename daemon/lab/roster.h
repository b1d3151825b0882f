// What one end of a connection may know of the other, whose shard it cannot hold. Safe to use from
// any thread.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "daemon/fabric/directory.h"
#include "daemon/lab/subject.h"

namespace vrnic::daemon {

class Roster {
 public:
  // Why the peer, or the fabric, did not take what a QP sent.
  struct Word {
    std::string text;
    Instant when{};
  };

  // A QP as of its latest change.
  struct Member {
    bool receiving() const { return state >= QpState::kRtr && state != QpState::kError; }

    Subject subject;
    QpState state{};
    QpAttributes attributes;
    Word refusal;
    Word drop;
  };

  explicit Roster(const Directory& directory) : directory_(directory) {}

  // Returns what it replaces.
  Member Update(const QueuePair& qp);
  void Remove(const QueuePair& qp);

  // Each gives nothing for a QP that has never been modified, or is not of this daemon.
  std::optional<Member> Find(uint32_t device, uint32_t qp) const;
  std::optional<Member> PeerOf(const QueuePair& qp) const;
  // `at` is any device on the fabric of `path`.
  std::optional<Member> SenderOn(const Device& at, const Path& path, Qpn sender) const;

  // The id of the device that `path` leads to, or 0.
  uint32_t DeviceAt(const Device& from, const Path& path) const;

  void Tell(const Subject& qp, Word Member::*about, Word word);

 private:
  // A device, and the local and the remote TCP port.
  using StreamName = std::tuple<uint32_t, uint16_t, uint16_t>;

  const Directory& directory_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Member> members_;
  absl::flat_hash_map<StreamName, uint32_t> streams_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, StreamName> stream_names_;
};

}  // namespace vrnic::daemon
