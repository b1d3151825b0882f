#include "daemon/control/users.h"

#include <grp.h>
#include <pwd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

template <typename Entry>
absl::StatusOr<id_t> FindId(const char* noun, const std::string& name,
                            int (*look_up)(const char*, Entry*, char*, size_t, Entry**),
                            id_t Entry::*id) {
  if (id_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  std::vector<char> strings(1 << 20);  // A group's entry has all its members.
  Entry entry{};
  Entry* found = nullptr;
  look_up(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) return entry.*id;
  return Error(EINVAL, "vrnicd's machine has no %s '%s'; give a name that it has, or a number",
               noun, name);
}

}  // namespace

absl::StatusOr<uid_t> FindUser(const std::string& name) {
  return FindId("user", name, getpwnam_r, &passwd::pw_uid);
}

absl::StatusOr<gid_t> FindGroup(const std::string& name) {
  return FindId("group", name, getgrnam_r, &group::gr_gid);
}

}  // namespace vrnic::daemon
