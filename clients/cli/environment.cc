#include "clients/cli/environment.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "clients/cli/connection.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attachment.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

// Both ld.so and the sanitizers split their lists at these, and neither knows an escape.
constexpr char kListSeparators[] = ": ";

// The list in `variable`, with `item` at its end unless it is there already.
std::string ListWith(const char* variable, const std::string& item) {
  const char* list = getenv(variable);
  if (list == nullptr || *list == '\0') return item;
  const std::vector<std::string> items = absl::StrSplit(list, absl::ByAnyChar(kListSeparators));
  return std::ranges::count(items, item) > 0 ? list : absl::StrCat(list, ":", item);
}

}  // namespace

absl::StatusOr<std::string> InstalledFile(const std::string& name) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return Error(error.value(), "cannot read /proc/self/exe: %s", error.message());
  std::string file = self.parent_path().parent_path() / name;
  if (access(file.c_str(), R_OK) != 0) return SystemError("cannot use " + file);
  return file;
}

absl::StatusOr<std::string> PrepareRuntimeDir() {
  VRNIC_ASSIGN_OR_RETURN(const std::string folder, ipc::DefaultRuntimeDir());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    return SystemError("cannot make the runtime folder " + folder);
  }
  // Another user may have made the folder since it was last found missing.
  VRNIC_RETURN_IF_ERROR(ipc::DefaultRuntimeDir().status());
  std::error_code error;
  std::string absolute = std::filesystem::absolute(folder, error);
  if (error) return Error(error.value(), "cannot find %s: %s", folder, error.message());
  return absolute;
}

absl::StatusOr<Variables> ClientVariables(const std::string& runtime_dir) {
  VRNIC_ASSIGN_OR_RETURN(const std::string library,
                         InstalledFile(absl::StrCat("lib/", abi::kPreloadLibrary)));
  if (library.find_first_of(kListSeparators) != std::string::npos) {
    return Error(EINVAL, "LD_PRELOAD cannot name %s, which has a space or a colon; move vrnic",
                 library);
  }
  Variables variables{
      {"LD_PRELOAD", ListWith("LD_PRELOAD", library)},
      {abi::kRuntimeDirVariable, runtime_dir},
      // AddressSanitizer otherwise refuses to start behind a preloaded library.
      {"ASAN_OPTIONS", ListWith("ASAN_OPTIONS", "verify_asan_link_order=0")},
  };
  // Otherwise `vrnic` would reach another daemon than the programs do.
  if (getenv(kServerVariable) != nullptr) variables.emplace_back(kServerVariable, "");
  return variables;
}

std::string ShellExports(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    absl::StrAppend(&text, "export ", name, "='", absl::StrReplaceAll(value, {{"'", "'\\''"}}),
                    "'\n");
  }
  return text;
}

}  // namespace vrnic::cli
