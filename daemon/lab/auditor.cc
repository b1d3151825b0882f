#include "daemon/lab/auditor.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daemon/verbs/flow.h"

namespace vrnic::daemon {
namespace {

// The least that the program can have asked for, if its provider has rounded that up to `depth`.
uint32_t LeastAsked(const Context& context, uint32_t depth) {
  const uint32_t floor = context.device().description().card.provider_least_depth;
  if (floor == 0 || context.format().is_native()) return depth;
  return depth <= floor ? std::min(depth, 1U) : depth / 2 + 1;
}

uint32_t LeastAsked(const SharedReceiveQueue& srq) {
  const Context& context = srq.context();
  const bool doubled =
      context.device().description().card.provider_doubles_srqs && !context.format().is_native();
  return doubled ? (srq.max_wr() + 1) / 4 : LeastAsked(context, srq.max_wr());
}

std::string NameOfObject(const Object& object) {
  switch (object.kind()) {
    case ObjectKind::kQp:
      return absl::StrFormat("QP %#x",
                             static_cast<uint32_t>(static_cast<const QueuePair&>(object).number()));
    case ObjectKind::kQpHandle:
      return NameOfObject(static_cast<const QpHandle&>(object).qp());
    case ObjectKind::kXrcDomain:
      return absl::StrFormat("XRC domain %d",
                             static_cast<const XrcDomainHandle&>(object).domain().number());
    case ObjectKind::kMr:
      return absl::StrFormat(
          "MR %#x", static_cast<uint32_t>(static_cast<const MemoryRegion&>(object).grant().key));
    case ObjectKind::kCq:
      return absl::StrFormat("CQ %d", static_cast<const CompletionQueue&>(object).number());
    case ObjectKind::kSrq:
      return absl::StrFormat("SRQ %d", static_cast<const SharedReceiveQueue&>(object).number());
    case ObjectKind::kPd:
      return absl::StrFormat("PD %d", static_cast<const ProtectionDomain&>(object).number());
    case ObjectKind::kFlow:
      return absl::StrFormat("flow rule %d", static_cast<const Flow&>(object).number());
    case ObjectKind::kIndirectionTable:
      return "an indirection table";
    case ObjectKind::kAh:
      return "an address handle";
    case ObjectKind::kMw:
      return "a memory window";
    default:
      return "a completion channel";
  }
}

}  // namespace

void Auditor::OnCreated(const QueuePair& qp, const QpCapacity& asked) {
  ledger_.Open(qp, asked.max_send_wr);
  const uint64_t sends = LeastAsked(qp.context(), asked.max_send_wr);
  const uint64_t receives = qp.has_srq() ? 0 : LeastAsked(qp.context(), asked.max_recv_wr);
  const bool one_cq = qp.send_cq() == qp.receive_cq();
  if (qp.send_cq() != nullptr) Demand(*qp.send_cq(), qp, sends + (one_cq ? receives : 0));
  if (qp.receive_cq() == nullptr || qp.type() == QpType::kDci) return;
  if (!one_cq) Demand(*qp.receive_cq(), qp, receives);
  if (qp.has_srq()) Demand(*qp.receive_cq(), *qp.srq(), LeastAsked(*qp.srq()));
}

void Auditor::OnCreated(const SharedReceiveQueue& srq) {
  ledger_.Open(srq);
  if (srq.cq() != nullptr) Demand(*srq.cq(), srq, LeastAsked(srq));
}

void Auditor::Demand(const CompletionQueue& cq, const Object& queue, uint64_t completions) {
  Demands& demands = demands_[&cq];
  if (completions == 0 || !demands.emplace(&queue, completions).second) return;
  uint64_t total = 0;
  for (const auto& [other, wanted] : demands) total += wanted;
  if (total <= cq.capacity()) return;
  checks_.Report(
      {.check = Check::kCqTooSmall,
       .subject = Subject::Of(cq.context()),
       .object = NameOfObject(cq),
       .text = absl::StrFormat("%s holds %d completions, and with %s its queues can have %d",
                               NameOfObject(cq), cq.capacity(), NameOfObject(queue), total)});
}

void Auditor::OnModified(const QueuePair& qp) {
  if (qp.state() == QpState::kReset || qp.state() == QpState::kError) ledger_.Clear(qp);
}

void Auditor::OnDestroying(const Object& object) {
  if (object.kind() == ObjectKind::kMr) {
    ledger_.CheckUnused(static_cast<const MemoryRegion&>(object));
  } else if (object.kind() == ObjectKind::kCq) {
    demands_.erase(&object);
  } else if (object.kind() == ObjectKind::kQp || object.kind() == ObjectKind::kSrq) {
    ledger_.Close(object);
    for (auto& [cq, demands] : demands_) demands.erase(&object);
  }
}

void Auditor::OnClosing(const Context& context, const char* how) {
  constexpr size_t kMostNamed = 6;
  const std::vector<const Object*> objects = context.Objects();
  if (objects.empty()) return;
  std::vector<std::string> names;
  for (const Object* object : objects) {
    if (names.size() < kMostNamed) names.push_back(NameOfObject(*object));
    // They go in an order that leaves no send without its memory.
    OnDestroying(*object);
  }
  if (objects.size() > names.size()) {
    names.push_back(absl::StrFormat("and %d more", objects.size() - names.size()));
  }
  checks_.Report({.check = Check::kObjectsLeft,
                  .subject = Subject::Of(context),
                  .object = names.front(),
                  .text = absl::StrFormat("the program %s without destroying %s", how,
                                          absl::StrJoin(names, ", "))});
}

void Auditor::Locate(const Context& context, std::span<abi::Note> notes) {
  for (abi::Note& note : notes) {
    if (note.kind != abi::Note::kBuffer) continue;
    const uint64_t iova = std::exchange(note.address, Ledger::kNowhere);
    const Grant* grant = context.device().keys().FindByIndex(Key{note.key});
    if (grant == nullptr || grant->key != Key{note.key} || grant->region == nullptr ||
        &grant->owner->context() != &context || grant->owner->kind() != ObjectKind::kMr ||
        !grant->Covers(iova, note.length)) {
      continue;
    }
    const MemoryRegion::Source source = static_cast<const MemoryRegion*>(grant->owner)->source();
    if (source == MemoryRegion::Source::kRange || source == MemoryRegion::Source::kAddressSpace) {
      note.address = static_cast<uint64_t>(grant->region->start() + (iova - grant->iova));
    }
  }
}

}  // namespace vrnic::daemon
