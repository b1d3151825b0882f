#include "daemon/control/state_folder.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "daemon/control/runtime_folder.h"
#include "proto/ipc/file.h"
#include "proto/ipc/status.h"
#include "proto/yaml/reader.h"
#include "vrnic/v1/config.pb.h"

namespace vrnic::daemon {
namespace {

constexpr uint32_t kStateVersion = 1;
constexpr size_t kLongestState = 1 << 20;

// The file is JSON, in which a cut always shows. That is YAML too, whose reader names the line.
absl::StatusOr<DevicePlans> ParseState(const std::string& text, const std::string& file) {
  v1::SavedState state;
  VRNIC_ASSIGN_OR_RETURN(const yaml::Places places, yaml::Read(text, file, state));
  if (state.version() != kStateVersion) {
    return places.ErrorAt("version",
                          absl::StrCat("it does not say `version: ", kStateVersion, "`"));
  }
  DevicePlans plans;
  for (const v1::SavedState::Device& saved : state.devices()) {
    const std::string path = absl::StrCat("devices[", plans.size(), "]");
    absl::StatusOr<DeviceSpec> spec = DeviceSpec::Parse(saved.model());
    if (!spec.ok()) return places.ErrorAt(path + ".model", spec.status().message());
    DevicePlan plan{.spec = *std::move(spec),
                    .name = saved.name(),
                    .allowed_users = {saved.allowed_users().begin(), saved.allowed_users().end()},
                    .created = true,
                    .origin = std::string(places.ErrorAt(path, "").message()),
                    .port_slots = {saved.port_slots().begin(), saved.port_slots().end()}};
    VRNIC_RETURN_IF_ERROR(Place(plan, plans));
    plans.push_back(std::move(plan));
  }
  return plans;
}

std::string FormatState(const DevicePlans& plans) {
  v1::SavedState state;
  state.set_version(kStateVersion);
  for (const DevicePlan& plan : plans) {
    if (!plan.created) continue;
    v1::SavedState::Device& saved = *state.add_devices();
    saved.set_name(plan.name);
    saved.set_model(plan.spec.canonical);
    saved.mutable_allowed_users()->Add(plan.allowed_users.begin(), plan.allowed_users.end());
    saved.mutable_port_slots()->Add(plan.port_slots.begin(), plan.port_slots.end());
  }
  return yaml::Format(state);
}

}  // namespace

absl::StatusOr<StateFolder> StateFolder::Take(const std::string& path) {
  StateFolder folder;
  if (path.empty()) return folder;
  absl::StatusOr<ipc::UniqueFd> lock = LockFolder(path, "--state-dir");
  // EBUSY would say that the runtime folder has a daemon.
  if (!lock.ok()) return Error(EIO, "%s", lock.status().message());
  folder.folder_ = *std::move(lock);
  folder.file_ = path + "/state.json";
  if (access(path.c_str(), W_OK) != 0) return SystemError("cannot write in " + path);
  VRNIC_ASSIGN_OR_RETURN(folder.text_, folder.ReadText());
  if (!folder.text_) return folder;
  absl::StatusOr<DevicePlans> plans = ParseState(*folder.text_, folder.file_);
  if (!plans.ok()) {
    return Error(EIO,
                 "the state file is damaged or from a newer vrnic, and stays as it is; mend it, or "
                 "move it away to start without its devices: %s",
                 plans.status().message());
  }
  folder.found_ = *std::move(plans);
  return folder;
}

absl::Status StateFolder::Save(const DevicePlans& plans) {
  if (file_.empty()) return absl::OkStatus();
  VRNIC_ASSIGN_OR_RETURN(const std::optional<std::string> present, ReadText());
  if (present && present != text_) {
    return Error(EIO,
                 "%s has been changed or damaged since vrnicd read it, and stays as it is; move it "
                 "away, or restart vrnicd",
                 file_);
  }
  const std::string text = FormatState(plans);
  if (text.size() > kLongestState) return Error(EFBIG, "%s would grow too long", file_);
  return Replace(text);
}

absl::StatusOr<std::optional<std::string>> StateFolder::ReadText() const {
  absl::StatusOr<std::string> text = ReadSmallFile(file_, kLongestState);
  if (ErrnoOf(text.status()) == ENOENT) return std::nullopt;
  return text;
}

absl::Status StateFolder::Replace(const std::string& text) {
  const std::string draft = file_ + ".new";
  const ipc::UniqueFd out(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (out.valid()) errno = ENOSPC;  // What a short write means.
  if (!out.valid() || write(out.get(), text.data(), text.size()) != std::ssize(text) ||
      fsync(out.get()) != 0 || rename(draft.c_str(), file_.c_str()) != 0) {
    absl::Status failure = SystemError("cannot write " + file_);
    unlink(draft.c_str());
    return failure;
  }
  text_ = text;
  fsync(folder_.get());
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
