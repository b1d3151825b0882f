#include "daemon/lab/explainer.h"

#include <spdlog/spdlog.h>

#include "absl/strings/str_format.h"
#include "daemon/lab/key_sentences.h"
#include "daemon/lab/names.h"
#include "daemon/lab/sentences.h"
#include "daemon/transport/request_rules.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {
namespace {

constexpr Duration kFoldingPeriod = std::chrono::seconds(1);
constexpr size_t kMostExplainedInPeriod = 1024;
constexpr uint32_t kMostLoggedInPeriod = 20;

// The details have the keys and addresses of `owner`, which are not for another user.
const std::string& TextFor(const Subject& reader, const Explanation& owner) {
  const ClientIdentity& client = owner.subject.client;
  return client.id == 0 || client.uid == reader.client.uid ? owner.text : owner.summary;
}

}  // namespace

std::string Explainer::OnFault(const QueuePair& qp, Fault fault, const Evidence& evidence) {
  const FaultRule& rule = RuleFor(fault);
  const bool completes = evidence.request != nullptr || evidence.receive != nullptr;
  Explanation explanation{
      .kind = Explanation::Kind::kError,
      .subject = Subject::Of(qp),
      .cause = std::string(rule.name),
      .status = completes ? std::string(NameOf(evidence.status.value_or(rule.status))) : "",
      .text = SayFault(qp, fault, evidence, RemoteCause(qp, fault)),
      .summary = std::string(rule.explanation)};
  const Subject& subject = explanation.subject;
  const auto& [way, caller] = evidence.caller;
  if (const std::optional<Roster::Member> peer =
          way != nullptr
              ? roster_.Find(roster_.DeviceAt(qp.device(), *way), static_cast<uint32_t>(caller))
              : roster_.PeerOf(qp)) {
    const bool refused = evidence.burst != nullptr || evidence.segment != nullptr;
    roster_.Tell(
        peer->subject, &Roster::Member::refusal,
        {absl::StrFormat("the peer's QP %#x on %s %s: %s", subject.qp, subject.device,
                         refused ? "refused" : "failed", TextFor(peer->subject, explanation))});
  }
  if (const uint32_t logged = ++PeriodOf(qp.device()).logged; logged <= kMostLoggedInPeriod) {
    spdlog::warn("{}: QP {:#x} of client {} {}: {}", subject.device, subject.qp, subject.client.id,
                 way != nullptr ? "ended a connection" : "failed", explanation.summary);
  } else if (logged == kMostLoggedInPeriod + 1) {
    spdlog::warn("more QPs are failing; `vrnic explain` has their causes");
  }
  if (completes && qp.context().format().tags_are_wr_ids()) {
    const uint64_t tag =
        evidence.request != nullptr ? evidence.request->tag : evidence.receive->tag;
    absl::StrAppendFormat(&explanation.text, " (wr_id %d)", tag);
  }
  Record(explanation);
  return explanation.text;
}

std::string Explainer::RemoteCause(const QueuePair& qp, Fault fault) const {
  const std::optional<Roster::Member> self =
      roster_.Find(qp.device().description().id, static_cast<uint32_t>(qp.number()));
  if (!self) return "";
  switch (fault) {
    case Fault::kPeerInvalidRequest:
    case Fault::kPeerAccessError:
    case Fault::kPeerOperationError:
    case Fault::kPeerTerminated:
    case Fault::kConnectionLost:
      return self->refusal.text;
    case Fault::kRetryExceeded:
      break;
    default:
      return "";
  }
  if (!self->refusal.text.empty()) return self->refusal.text;
  // A drop from before the request was first sent is not its cause.
  const QpAttributes& attributes = qp.attributes();
  const Duration patience =
      AckTimeout(attributes.timeout, qp.device().limits()).value_or(Duration()) *
      (attributes.retry_count + 2);
  const bool recent = qp.transport().now() - self->drop.when < patience + kFoldingPeriod;
  return recent ? self->drop.text : "";
}

void Explainer::OnSignatureError(const QueuePair& qp, const SignatureError& error) {
  Record({.kind = Explanation::Kind::kError,
          .subject = Subject::Of(qp),
          .cause = "signature_error",
          .text = SaySignatureError(error),
          .summary = "a block's signature was wrong; the transfer went on"});
}

void Explainer::OnFlushed(const QueuePair& qp) {
  Counts* counts =
      Admit(qp.device(), {qp.device().description().id, qp.number(), {}, Drop::kCount}, 1);
  if (counts == nullptr) return;
  const std::string text =
      qp.failure() == Fault::kNone
          ? "flushed, since the QP was moved to Error or disconnected"
          : "flushed, since the QP has failed: " + std::string(RuleFor(qp.failure()).explanation);
  (*counts)[0] = Record({.kind = Explanation::Kind::kFlush,
                         .subject = Subject::Of(qp),
                         .cause = "flushed",
                         .status = std::string(NameOf(Status::kFlushed)),
                         .text = text,
                         .summary = text});
}

void Explainer::OnStalled(const QueuePair& qp, const QueueMark* wait) {
  journal_.Add({.kind = Explanation::Kind::kStall,
                .subject = Subject::Of(qp),
                .cause = wait != nullptr ? "wait" : "not_enabled",
                .text = SayStall(qp, wait),
                .summary = "the send queue is held up by another queue"});
}

void Explainer::OnDrop(Device& device, const QueuePair* qp, Drop drop, uint32_t packets,
                       const Evidence& evidence) {
  const Burst* burst = evidence.burst;
  const Qpn to = qp != nullptr ? qp->number() : burst != nullptr ? burst->destination_qp : Qpn{};
  const Qpn from = burst != nullptr ? burst->source_qp : Qpn{};
  Counts* counts = Admit(device, {device.description().id, to, from, drop}, packets);
  if (counts == nullptr) return;

  Explanation explanation{.kind = Explanation::Kind::kDrop,
                          .subject = qp != nullptr ? Subject::Of(*qp) : Subject::Of(device),
                          .cause = std::string(RuleFor(drop).name),
                          .text = SayDrop(device, qp, drop, evidence),
                          .summary = std::string(RuleFor(drop).explanation),
                          .count = packets};
  std::optional<Roster::Member> sender;
  if (evidence.path != nullptr) {
    sender = roster_.SenderOn(device, *evidence.path, from);
  } else if (qp != nullptr && burst != nullptr) {
    sender = roster_.PeerOf(*qp);
  }
  if (sender) {
    const std::string& cause = TextFor(sender->subject, explanation);
    roster_.Tell(sender->subject, &Roster::Member::drop, {cause, device.host().scheduler().now()});
    Explanation mirrored = explanation;
    mirrored.subject = sender->subject;
    mirrored.text = absl::StrFormat("its %s was dropped: %s", SayBurst(*burst), cause);
    (*counts)[1] = Record(std::move(mirrored));
    if (qp == nullptr) return;
  }
  if (burst == nullptr && qp != nullptr) {
    // The packets may have been either end's.
    const Roster::Word word{explanation.text, device.host().scheduler().now()};
    roster_.Tell(explanation.subject, &Roster::Member::drop, word);
    if (const auto peer = roster_.PeerOf(*qp))
      roster_.Tell(peer->subject, &Roster::Member::drop, word);
  }
  if (burst != nullptr) {
    explanation.text = absl::StrFormat("dropped %s: %s", SayBurst(*burst), explanation.text);
  }
  (*counts)[0] = Record(std::move(explanation));
}

void Explainer::OnRefusal(Subject subject, const std::string& verb, int error,
                          const std::string& text) {
  journal_.Add({.kind = Explanation::Kind::kRefusal,
                .subject = std::move(subject),
                .cause = verb,
                .status = NameOfErrno(error),
                .text = text,
                .summary = verb + " was refused"});
}

Explainer::Period& Explainer::PeriodOf(const Device& device) {
  Period& period = shards_[device.description().shard];
  if (const Instant now = device.host().scheduler().now(); now >= period.end) {
    period = {.end = now + kFoldingPeriod};
  }
  return period;
}

Explainer::Counts* Explainer::Admit(const Device& device, const Occasion& occasion,
                                    uint32_t count) {
  auto& explained = PeriodOf(device).explained;
  const auto found = explained.find(occasion);
  if (found == explained.end()) {
    return explained.size() < kMostExplainedInPeriod ? &explained[occasion] : nullptr;
  }
  for (const Journal::Count& total : found->second) {
    if (total != nullptr) total->fetch_add(count, std::memory_order_relaxed);
  }
  return nullptr;
}

Journal::Count Explainer::Record(Explanation explanation) {
  if (explanation.kind != Explanation::Kind::kFlush) tracer_.OnExplanation(explanation);
  return journal_.Add(std::move(explanation));
}

}  // namespace vrnic::daemon
