#include "daemon/verbs/context.h"

#include <algorithm>

#include "daemon/verbs/device.h"
#include "daemon/verbs/memory_region.h"
#include "proto/abi/doorbell.h"

namespace vrnic::daemon {
namespace {

struct KindRule {
  const char* noun;
  uint32_t Limits::*limit;
  std::optional<Quota> quota;
  const char* users;  // What can keep one from being destroyed.
};

constexpr KindRule kKindRules[] = {
    {"flow rule", &Limits::max_flows, Quota::kFlows, ""},
    {"indirection table", &Limits::max_indirection_tables, Quota::kIndirectionTables, ""},
    {"address handle", &Limits::max_ah, Quota::kAhs, ""},
    {"memory window", &Limits::max_mw, Quota::kMws, ""},
    {"handle of an XRC receive QP", &Limits::max_qp, Quota::kQps, ""},
    {"QP", &Limits::max_qp, Quota::kQps, "a multicast group, a flow rule or an indirection table"},
    {"SRQ", &Limits::max_srq, Quota::kSrqs, "a QP"},
    {"memory region", &Limits::max_mr, Quota::kMrs, "a bound window"},
    {"CQ", &Limits::max_cq, Quota::kCqs, "a QP or an XRC SRQ"},
    {"completion channel", nullptr, Quota::kChannels, ""},
    {"XRC domain", nullptr, Quota::kXrcDomains, "a QP or an SRQ"},
    {"protection domain", &Limits::max_pd, Quota::kPds,
     "a QP, SRQ, region, window or address handle"},
};
static_assert(std::size(kKindRules) == static_cast<size_t>(ObjectKind::kCount));

const KindRule& RuleOfKind(ObjectKind kind) { return kKindRules[static_cast<size_t>(kind)]; }

bool HasDoorbellSlot(ObjectKind kind) {
  return kind == ObjectKind::kQp || kind == ObjectKind::kQpHandle || kind == ObjectKind::kCq;
}

// Of each kind for which the card has no limit. They hold descriptors, which all clients share.
constexpr uint32_t kMostPerDevice = 4096;

}  // namespace

ProtectionDomain::ProtectionDomain(Context& context)
    : Object(context, kKind), number_(context.device().domains().Add(*this)) {}

ProtectionDomain::~ProtectionDomain() { context().device().domains().Remove(number_); }

Context::Context(Device& device, ClientIdentity client, const RingFormat& format,
                 EventSockets events, std::atomic<uint32_t>& ring_for_receives)
    : device_(device),
      client_(std::move(client)),
      format_(format),
      events_(device.host().scheduler(), std::move(events)),
      ring_for_receives_(ring_for_receives),
      queues_{.first_handle = 0},
      others_{.first_handle = abi::kDoorbellSlots} {
  device_.contexts().insert(this);
}

Context::~Context() {
  for (size_t index = 0; index < std::size(kKindRules); ++index) {
    const auto kind = static_cast<ObjectKind>(index);
    for (const std::unique_ptr<Object>& object : TableFor(kind).objects) {
      if (object != nullptr && object->kind() == kind) Erase(*object);
    }
  }
  device_.contexts().erase(this);
}

absl::StatusOr<EventsRead> Context::Destroy(Object& object, Aside aside) {
  if (object.in_use()) {
    const KindRule& rule = RuleOfKind(object.kind());
    return Error(EBUSY, "the %s is still in use by %s", rule.noun, rule.users);
  }
  // Only this client's own calls can change its use, and they wait for this one. A CQ that no QP
  // uses raises no async event, so none can follow the first withdrawal.
  const uint32_t withdrawn =
      object.async_events_ == 0 ? 0 : events_.Withdraw(object.cookie(), aside);
  const EventsRead read{.async = object.async_events_ - std::min(withdrawn, object.async_events_),
                        .completion = object.WithdrawCompletionEvents(aside)};
  Erase(object);
  return read;
}

std::vector<const Object*> Context::Objects() const {
  std::vector<const Object*> objects;
  for (const Table* table : {&queues_, &others_}) {
    for (const std::unique_ptr<Object>& object : table->objects) {
      if (object != nullptr) objects.push_back(object.get());
    }
  }
  std::ranges::stable_sort(objects, {}, &Object::kind);
  return objects;
}

std::vector<std::shared_ptr<Region>> Context::Regions() const {
  std::vector<std::shared_ptr<Region>> regions;
  for (const std::unique_ptr<Object>& object : others_.objects) {
    if (object != nullptr && object->kind() == MemoryRegion::kKind) {
      const auto own = static_cast<const MemoryRegion&>(*object).Regions();
      regions.insert(regions.end(), own.begin(), own.end());
    }
  }
  return regions;
}

void Context::Raise(EventType type, Object& source) {
  if (device_.observer().tracing()) device_.observer().OnEvent(*this, type, &source);
  if (Post({.element = source.cookie(), .type = type})) ++source.async_events_;
}

void Context::Raise(EventType type, uint32_t port) {
  if (type < EventType::kDoorbellOverflow || format_.is_native()) {
    if (device_.observer().tracing()) device_.observer().OnEvent(*this, type, nullptr);
    Post({.element = port, .type = type});
  }
}

bool Context::Post(const AsyncEvent& event) {
  const bool posted = events_.Post(event);
  const bool told = std::exchange(losing_events_, !posted);
  if (posted) return true;
  device_.counters().lost_events.Add();
  if (!told && format_.is_native()) {
    events_.PostBeyondLimit({.type = EventType::kEventQueueOverflow});
  }
  return false;
}

bool Context::Has(bool Features::*feature) const {
  const Card& card = device_.description().card;
  return card.features.*feature && (format_.is_native() || !(card.native_only.*feature));
}

absl::Status Context::Require(bool Features::*feature, const std::string& noun) const {
  if (Has(feature)) return absl::OkStatus();
  if (!(device_.features().*feature))
    return Error(EOPNOTSUPP, "%s has no %s", device_.name(), noun);
  return Error(EOPNOTSUPP, "%s offers %s only through libvrnic", device_.name(), noun);
}

void Context::CountFlushing(int change) {
  flushing_ += change;
  ring_for_receives_.store(flushing_);
}

absl::Status Context::CheckRoom(ObjectKind kind) const {
  const KindRule& rule = RuleOfKind(kind);
  const uint32_t limit = rule.limit != nullptr ? device_.limits().*rule.limit : kMostPerDevice;
  // A CQ keeps its channel open after the handle has gone.
  const uint32_t count =
      kind == ObjectKind::kChannel ? device_.open_channels() : device_.population(kind);
  if (HasDoorbellSlot(kind) && queues_.vacant.empty() && slot_limit() == abi::kDoorbellSlots) {
    return Error(ENOMEM, "one context has room for %d QPs and CQs", abi::kDoorbellSlots);
  }
  if (count < limit) return rule.quota ? client_.account->CheckRoom(*rule.quota) : absl::OkStatus();
  return Error(ENOMEM, "%s has no room for another %s: its limit is %d", device_.name(), rule.noun,
               limit);
}

void Context::Adopt(std::unique_ptr<Object> object) {
  Table& table = TableFor(object->kind());
  if (table.vacant.empty()) {
    table.vacant.insert(static_cast<uint32_t>(table.objects.size()));
    table.objects.emplace_back();
  }
  const uint32_t index = table.vacant.extract(table.vacant.begin()).value();
  object->handle_ = table.first_handle + index;
  ++device_.population(object->kind());
  if (const auto quota = RuleOfKind(object->kind()).quota) client_.account->Add(*quota);
  table.objects[index] = std::move(object);
}

Object* Context::At(uint32_t handle) const {
  const Table& table = handle < others_.first_handle ? queues_ : others_;
  const uint32_t index = handle - table.first_handle;
  return index < table.objects.size() ? table.objects[index].get() : nullptr;
}

absl::StatusOr<Object*> Context::Find(uint32_t handle, ObjectKind kind) const {
  Object* object = At(handle);
  if (object != nullptr && object->kind() == kind) return object;
  // Linux tells a handle that names nothing from one that names the wrong kind.
  return Error(object == nullptr ? ENOENT : EINVAL, "handle %d names no %s of this context", handle,
               RuleOfKind(kind).noun);
}

Context::Table& Context::TableFor(ObjectKind kind) {
  return HasDoorbellSlot(kind) ? queues_ : others_;
}

void Context::Erase(Object& object) {
  Table& table = TableFor(object.kind());
  const uint32_t index = object.handle() - table.first_handle;
  --device_.population(object.kind());
  if (const auto quota = RuleOfKind(object.kind()).quota) client_.account->Subtract(*quota);
  table.vacant.insert(index);
  table.objects[index].reset();
}

}  // namespace vrnic::daemon
