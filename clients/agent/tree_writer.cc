#include "clients/agent/tree_writer.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/agent/sysfs.h"
#include "proto/ipc/status.h"

namespace vrnic::agent {
namespace {

namespace fs = std::filesystem;

constexpr char kTreesFolder[] = "namespaces";

// Up to this many trees are kept for namespaces that may have another client soon.
constexpr size_t kTreesKept = 16;

TreeEntry ReadEntry(const fs::directory_entry& entry) {
  if (entry.is_symlink()) return {TreeEntry::kLink, fs::read_symlink(entry)};
  if (entry.is_directory()) return {TreeEntry::kFolder};
  std::ifstream file(entry.path());
  return {TreeEntry::kFile, {std::istreambuf_iterator<char>(file), {}}};
}

Tree ReadTree(const fs::path& root) {
  Tree tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    tree[entry.path().lexically_relative(root)] = ReadEntry(entry);
  }
  return tree;
}

// A reader sees the old entry or the new one, never a part.
void WriteEntry(const fs::path& root, const std::string& path, const TreeEntry& entry) {
  if (entry.kind == TreeEntry::kFolder) {
    fs::create_directory(root / path);
    return;
  }
  const fs::path draft = root / "draft";
  if (entry.kind == TreeEntry::kLink) {
    fs::create_symlink(entry.text, draft);
  } else {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(draft);
    file << entry.text << std::flush;
  }
  fs::rename(draft, root / path);
}

void WriteTree(const fs::path& root, const Tree& wanted) {
  fs::create_directories(root);
  Tree present = ReadTree(root);
  for (const auto& [path, entry] : present) {
    const auto found = wanted.find(path);
    if (found == wanted.end() || found->second.kind != entry.kind) fs::remove_all(root / path);
  }
  // Most files are empty GID entries, and a link is much quicker to make than a file.
  std::map<std::string, std::string> path_by_text;
  for (const auto& [path, entry] : wanted) {
    const auto found = present.find(path);
    if (found != present.end() && found->second == entry) continue;
    if (entry.kind == TreeEntry::kFile && found == present.end()) {
      const auto [twin, is_first] = path_by_text.emplace(entry.text, path);
      std::error_code failure;
      if (!is_first) fs::create_hard_link(root / twin->second, root / path, failure);
      if (!is_first && !failure) continue;
    }
    WriteEntry(root, path, entry);
  }
}

using Listing = v1::ListVisibleDevicesResponse;

bool HaveSameDevices(const Listing& a, const Listing& b) {
  const auto bytes = [](const v1::Device& device) { return device.SerializeAsString(); };
  return std::ranges::equal(a.devices(), b.devices(), {}, bytes, bytes);
}

// The same devices have the same counters, in the same order.
void WriteChangedCounters(const fs::path& root, const Listing& before, Listing changed) {
  auto& counters = *changed.mutable_hardware_counters();
  for (int i = std::min(counters.size(), before.hardware_counters_size()); i-- != 0;) {
    if (counters[i].value() == before.hardware_counters(i).value()) counters.DeleteSubrange(i, 1);
  }
  if (counters.empty()) return;
  for (const auto& [path, entry] : DescribeCounters(changed)) {
    if (entry.kind == TreeEntry::kFile) WriteEntry(root, path, entry);
  }
}

}  // namespace

NamespaceTree::NamespaceTree(const fs::path& runtime_dir, uint64_t namespace_id)
    : name_(absl::StrCat(kTreesFolder, "/", namespace_id)), root_(runtime_dir / name_) {}

absl::Status NamespaceTree::Update(const v1::ListVisibleDevicesResponse& listing) {
  const std::lock_guard lock(mutex_);
  try {
    const auto before = std::exchange(written_, std::nullopt);
    if (before && HaveSameDevices(*before, listing) && fs::exists(root_)) {
      WriteChangedCounters(root_, *before, listing);
    } else {
      WriteTree(root_, DescribeDevices(listing));
    }
  } catch (const std::system_error& error) {
    return Error(EIO, "cannot write %s: %s", root_.string(), error.what());
  }
  written_ = listing;
  return absl::OkStatus();
}

std::shared_ptr<NamespaceTree> TreeWriter::TreeOf(uint64_t namespace_id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = trees_.find(namespace_id); found != trees_.end()) return found->second;
  if (trees_.size() >= kTreesKept) {
    std::erase_if(trees_, [](const auto& entry) {
      if (entry.second.use_count() > 1) return false;
      std::error_code ignored;
      fs::remove_all(entry.second->root(), ignored);
      return true;
    });
  }
  return trees_[namespace_id] = std::make_shared<NamespaceTree>(runtime_dir_, namespace_id);
}

void TreeWriter::RemoveAll() {
  std::error_code ignored;
  fs::remove_all(runtime_dir_ / kTreesFolder, ignored);
}

}  // namespace vrnic::agent
