#include "daemon/lab/journal.h"

#include <algorithm>

namespace vrnic::daemon {
namespace {

auto SenseOf(const Explanation& explanation) {
  const Subject& subject = explanation.subject;
  return std::tie(subject.device_id, subject.client.id, subject.qp, explanation.cause,
                  explanation.text);
}

}  // namespace

Journal::Count Journal::Add(Explanation explanation) {
  const uint64_t count = explanation.count;
  const std::lock_guard lock(mutex_);
  auto& entries = entries_[static_cast<size_t>(explanation.kind)];
  if (entries.empty() || SenseOf(entries.back()->explanation) != SenseOf(explanation)) {
    if (entries.size() == kMostKept) entries.pop_front();
    entries.emplace_back(std::make_shared<Entry>())->explanation = std::move(explanation);
  }
  entries.back()->count += count;
  return {entries.back(), &entries.back()->count};
}

std::vector<Explanation> Journal::Recent(const Scope& scope, size_t most) const {
  std::vector<std::shared_ptr<Entry>> found;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& kind : entries_) found.insert(found.end(), kind.begin(), kind.end());
  }
  std::erase_if(found, [&](const auto& entry) { return !scope.Has(entry->explanation.subject); });
  std::ranges::stable_sort(found, {}, [](const auto& entry) { return entry->explanation.time; });
  std::vector<Explanation> recent;
  for (const auto& entry : std::span(found).last(std::min(most, found.size()))) {
    recent.emplace_back(entry->explanation).count = entry->count;
  }
  return recent;
}

}  // namespace vrnic::daemon
