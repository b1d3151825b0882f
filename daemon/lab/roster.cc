#include "daemon/lab/roster.h"

namespace vrnic::daemon {
namespace {

std::pair<uint32_t, uint32_t> RosterKeyOf(const QueuePair& qp) {
  return {qp.device().description().id, static_cast<uint32_t>(qp.number())};
}

}  // namespace

Roster::Member Roster::Update(const QueuePair& qp) {
  const auto key = RosterKeyOf(qp);
  const std::lock_guard lock(mutex_);
  const IwarpStatus* iwarp = qp.transport().iwarp_status();
  if (iwarp != nullptr && qp.state() == QpState::kRts) {
    StreamName& name = stream_names_[key];
    if (streams_[name] == key.second) streams_.erase(name);
    name = {key.first, iwarp->terms.local_port, iwarp->terms.remote_port};
    streams_[name] = key.second;
  }
  Member& member = members_[key];
  Member before = std::exchange(member, {Subject::Of(qp), qp.state(), qp.attributes()});
  if (qp.state() > QpState::kRts) member.refusal = before.refusal;
  return before;
}

void Roster::Remove(const QueuePair& qp) {
  const auto key = RosterKeyOf(qp);
  const std::lock_guard lock(mutex_);
  members_.erase(key);
  // A later connection may have the same ports.
  if (const auto name = stream_names_.extract(key); name && streams_[name.mapped()] == key.second) {
    streams_.erase(name.mapped());
  }
}

std::optional<Roster::Member> Roster::Find(uint32_t device, uint32_t qp) const {
  const std::lock_guard lock(mutex_);
  const auto found = members_.find(std::pair(device, qp));
  if (found == members_.end()) return std::nullopt;
  return found->second;
}

std::optional<Roster::Member> Roster::PeerOf(const QueuePair& qp) const {
  const Device& device = qp.device();
  if (device.description().protocol == Protocol::kRoce) {
    std::optional<Member> peer =
        Find(DeviceAt(device, qp.path()), static_cast<uint32_t>(qp.attributes().destination_qp));
    return peer && peer->attributes.destination_qp == qp.number() ? peer : std::nullopt;
  }
  const IwarpStatus* iwarp = qp.transport().iwarp_status();
  if (iwarp == nullptr) return std::nullopt;
  const StreamTerms& terms = iwarp->terms;
  const uint32_t there = DeviceAt(device, {.destination = terms.remote_address});
  std::unique_lock lock(mutex_);
  const auto found = streams_.find(StreamName{there, terms.remote_port, terms.local_port});
  const uint32_t number = found != streams_.end() ? found->second : 0;
  lock.unlock();
  return Find(there, number);
}

std::optional<Roster::Member> Roster::SenderOn(const Device& at, const Path& path,
                                               Qpn sender) const {
  return Find(DeviceAt(at, path.BackToItsSource()), static_cast<uint32_t>(sender));
}

uint32_t Roster::DeviceAt(const Device& from, const Path& path) const {
  const std::optional<Location> there =
      path.type == GidType::kInfiniband ? directory_.Find(from.description(), path.destination_lid)
                                        : directory_.Find(from.description(), path.destination);
  return there ? there->device : 0;
}

void Roster::Tell(const Subject& qp, Word Member::*about, Word word) {
  const std::lock_guard lock(mutex_);
  const auto found = members_.find(std::pair(qp.device_id, qp.qp));
  if (found != members_.end()) found->second.*about = std::move(word);
}

}  // namespace vrnic::daemon
