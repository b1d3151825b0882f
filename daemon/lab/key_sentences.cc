#include "daemon/lab/key_sentences.h"

#include "absl/strings/str_format.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/indirect_key.h"

namespace vrnic::daemon {
namespace {

const char* NounOfKey(const QueuePair& qp, const Grant& grant) {
  if (grant.owner->kind() == ObjectKind::kMw) return "window";
  return IndirectKey::Find(qp.device().keys(), grant.key) != nullptr ? "indirect key" : "MR";
}

std::string SayOfEntries(const QueuePair& qp, const IndirectKey& key, const Sge& range,
                         bool writing) {
  const auto flaw = key.FindFlaw(range.address, range.length, writing);
  if (!flaw) return "";
  const auto number = static_cast<uint32_t>(range.key);
  if (flaw->fault == Fault::kLocalKeyNesting) {
    return absl::StrFormat(
        "uses indirect key %#x, which leads to key %#x in a loop, through more than %d indirect "
        "keys or too many entries, or although that has signatures of its own",
        number, static_cast<uint32_t>(flaw->range.key), kMaxKeyIndirection);
  }
  return absl::StrFormat("uses indirect key %#x, whose entry of %d bytes at %#x %s", number,
                         flaw->range.length, flaw->range.address,
                         SayOfKey(qp, flaw->fault, flaw->range, "IBV_ACCESS_LOCAL_WRITE", writing));
}

}  // namespace

std::string SayOfKey(const QueuePair& qp, Fault fault, const Sge& range, const char* flag,
                     bool writing) {
  using absl::StrFormat;
  const Grant* grant = qp.device().keys().FindByIndex(range.key);
  const bool known = grant != nullptr && grant->key == range.key;
  const std::string name =
      StrFormat("%s %#x", known ? NounOfKey(qp, *grant) : "MR", static_cast<uint32_t>(range.key));
  switch (fault) {
    case Fault::kLocalKeyUnknown:
    case Fault::kRemoteKeyUnknown:
      return StrFormat("has %s %#x, which names no MR of %s: it is wrong, or was deregistered",
                       fault == Fault::kLocalKeyUnknown ? "lkey" : "rkey",
                       static_cast<uint32_t>(range.key), qp.device().name());
    case Fault::kLocalKeyInvalid:
    case Fault::kRemoteKeyInvalid:
      return StrFormat("uses %s, which has been invalidated, or is not yet bound or registered",
                       name);
    case Fault::kLocalKeyForeign:
    case Fault::kRemoteKeyForeign:
      return StrFormat("uses %s, which is %s than QP %#x", name,
                       known && grant->only_qp != Qpn{} && qp.IsIn(grant->domain)
                           ? "bound to another QP"
                           : "in another protection domain",
                       static_cast<uint32_t>(qp.number()));
    case Fault::kLocalNotPermitted:
    case Fault::kRemoteNotPermitted:
      return StrFormat("uses %s, which lacks %s", name, flag);
    case Fault::kLocalMemoryGone:
    case Fault::kRemoteMemoryGone:
      if (known && grant->region != nullptr && grant->region->on_demand()) {
        return StrFormat("uses memory of on-demand %s that is not mapped, or not %s", name,
                         writing ? "writable" : "readable");
      }
      return StrFormat("uses memory that was unmapped while %s had it", name);
    case Fault::kLocalKeyEntry:
    case Fault::kLocalKeyNesting:
    case Fault::kRemoteKeyEntry:
    case Fault::kRemoteKeyNesting:
      if (!known || grant->indirect == nullptr || !grant->Covers(range.address, range.length))
        return "";
      return SayOfEntries(qp, *grant->indirect, range, writing);
    case Fault::kLocalOutOfBounds:
    case Fault::kRemoteOutOfBounds:
    case Fault::kRemoteBadAddress:
      break;
    default:
      return "";
  }
  if (!known) return "";
  if (range.address < grant->iova) {
    return StrFormat("starts %d bytes before %s", grant->iova - range.address, name);
  }
  const uint64_t offset = range.address - grant->iova;
  return offset > grant->length
             ? StrFormat("starts %d bytes past %s", offset - grant->length, name)
             : StrFormat("ends %d bytes past %s", offset + range.length - grant->length, name);
}

std::string SaySignatureError(const SignatureError& error) {
  constexpr const char* kParts[] = {"guard", "application tag", "reference tag"};
  return absl::StrFormat(
      "the block that ends with byte %d of key %#x %s has a wrong %s: its field is %016x, and "
      "should be %016x",
      error.position, error.key, error.in_memory ? "in memory" : "on the wire",
      kParts[static_cast<int>(error.part)], error.actual, error.expected);
}

}  // namespace vrnic::daemon
