// A QP's alternate path, and automatic path migration.
//
// Each packet's MigReq bit says whether its sender is in Migrated. A QP in Rearm that sees the bit
// clear knows that its peer has an alternate path too, and is then Armed.
#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {
namespace {

bool CameBackAlong(const Path& ours, uint8_t port, const Path& theirs) {
  return ours.port == port && ours.type == theirs.type && ours.LeadsToSourceOf(theirs);
}

}  // namespace

absl::StatusOr<Path> QueuePair::CheckAlternate(const QpChange& change) const {
  const bool arms =
      change.migration_state.value_or(MigrationState::kMigrated) != MigrationState::kMigrated;
  if (!arms && !change.alternate_path) return alternate_path_;
  if (!context().Has(&Features::path_migration)) {
    return ErrnoError(
        EINVAL,
        std::string(context().Require(&Features::path_migration, "path migration").message()));
  }
  if (!change.alternate_path) {
    if (attributes_.alternate) return alternate_path_;
    return Error(EINVAL, "a QP needs an alternate path before it can be armed");
  }
  const AlternatePath& alternate = *change.alternate_path;
  VRNIC_ASSIGN_OR_RETURN(const Port* port, device_.FindPort(alternate.address.port));
  if (alternate.pkey_index >= port->pkeys().size() || alternate.timeout > kLongestAckTimeout) {
    return Error(EINVAL, "the alternate path takes a P_Key index up to %d and a timeout up to %d",
                 port->pkeys().size() - 1, kLongestAckTimeout);
  }
  if (alternate.address.destination.IsMulticast()) {
    return Error(EINVAL, "a connected QP cannot have a multicast destination");
  }
  VRNIC_ASSIGN_OR_RETURN(ResolvedAddress resolved, device_.Resolve(alternate.address));
  resolved.path.pkey = port->pkeys()[alternate.pkey_index];
  return resolved.path;
}

void QueuePair::ApplyMigration(const QpChange& change) {
  if (change.alternate_path) attributes_.alternate = change.alternate_path;
  if (!change.migration_state) return;
  if (change.migration_state == MigrationState::kMigrated && Migrate()) return;
  attributes_.migration = *change.migration_state;
  migration_error_raised_ = false;
}

bool QueuePair::Migrate() {
  if (attributes_.migration != MigrationState::kArmed || !receiving()) return false;
  const AlternatePath alternate = *std::exchange(attributes_.alternate, std::nullopt);
  attributes_.migration = MigrationState::kMigrated;
  attributes_.address = alternate.address;
  attributes_.port = alternate.address.port;
  attributes_.pkey_index = alternate.pkey_index;
  attributes_.timeout = alternate.timeout;
  path_ = alternate_path_;
  path_changed_ = true;
  device_.counters().path_migrations.Add();
  Raise(EventType::kPathMigrated);
  transport_->Wake();
  return true;
}

void QueuePair::OnPortDown(uint8_t port) {
  if (attributes_.port == port && attributes_.alternate &&
      device_.port(attributes_.alternate->address.port).active()) {
    Migrate();
  }
}

bool QueuePair::FollowPeer(uint8_t port, const Path& path, bool peer_migrated) {
  if (!receiving()) return true;
  if (attributes_.migration == MigrationState::kRearm) {
    if (!peer_migrated && CameBackAlong(path_, port, path) && PkeysMatch(path_.pkey, path.pkey)) {
      attributes_.migration = MigrationState::kArmed;
    }
    return true;
  }
  if (!peer_migrated) return true;
  if (CameBackAlong(alternate_path_, port, path) && PkeysMatch(alternate_path_.pkey, path.pkey)) {
    return Migrate();
  }
  if (!std::exchange(migration_error_raised_, true)) Raise(EventType::kPathMigrationError);
  return false;
}

}  // namespace vrnic::daemon
