#include "daemon/lab/tracer.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "daemon/lab/names.h"
#include "daemon/transport/request_rules.h"

namespace vrnic::daemon {
namespace {

std::optional<uint64_t> WrIdOf(const QueuePair& qp, uint64_t tag) {
  return qp.context().format().tags_are_wr_ids() ? std::optional(tag) : std::nullopt;
}

}  // namespace

bool TraceReader::Wants(const TraceRecord& record) const {
  const bool failed = record.kind >= TraceRecord::Kind::kError ||
                      (!record.status.empty() && record.status != NameOf(Status::kSuccess));
  const auto named = [&](const auto& name) { return absl::EqualsIgnoreCase(name, record.name); };
  return scope.Has(record.subject) && (failed || !only_failures) &&
         (kinds.empty() || std::ranges::count(kinds, record.kind) != 0) &&
         (names.empty() || std::ranges::any_of(names, named));
}

void Tracer::OnRequest(const QueuePair& qp, uint32_t position, const WorkRequest& request) {
  const OpcodeRule* rule = FindRule(request.opcode);
  const bool moves = rule != nullptr && rule->operation;
  TraceRecord record{.kind = TraceRecord::Kind::kRequest,
                     .subject = Subject::Of(qp),
                     .name = std::string(NameOf(request.opcode)),
                     .wr_id = WrIdOf(qp, request.tag),
                     .index = position,
                     .bytes = moves ? request.message_bytes() : 0,
                     .signalled = request.signalled || qp.signal_all()};
  if (moves && rule->operation != Operation::kSend) {
    record.remote = {.address = request.remote_address, .key = request.remote_key};
  }
  Publish(record);
}

void Tracer::OnCompletion(const QueuePair& qp, const Completion& completion) {
  const bool received = completion.received;
  Publish({.kind = TraceRecord::Kind::kCompletion,
           .subject = Subject::Of(qp),
           .name = std::string(received ? "RECV" : NameOf(completion.opcode)),
           .status = std::string(NameOf(completion.status)),
           .wr_id = WrIdOf(qp, completion.tag),
           .index = received ? std::nullopt : std::optional(completion.position),
           .bytes = completion.length,
           .cq = (received ? qp.receive_cq() : qp.send_cq())->number()});
}

void Tracer::OnEvent(const Context& context, EventType type, const Object* source) {
  const auto is = [source](ObjectKind kind) { return source != nullptr && source->kind() == kind; };
  Publish({.kind = TraceRecord::Kind::kEvent,
           .subject = is(ObjectKind::kQp) ? Subject::Of(static_cast<const QueuePair&>(*source))
                      : is(ObjectKind::kQpHandle)
                          ? Subject::Of(static_cast<const QpHandle&>(*source))
                          : Subject::Of(context),
           .name = std::string(NameOf(type)),
           .cq = is(ObjectKind::kCq) ? static_cast<const CompletionQueue*>(source)->number() : 0});
}

void Tracer::OnExplanation(const Explanation& explanation) {
  if (!present()) return;
  const bool dropped = explanation.kind == Explanation::Kind::kDrop;
  Publish({.kind = dropped ? TraceRecord::Kind::kDrop : TraceRecord::Kind::kError,
           .subject = explanation.subject,
           .name = explanation.cause,
           .status = explanation.status,
           .text = explanation.text});
}

void Tracer::Publish(const TraceRecord& record) {
  ForEach([&](TraceReader& reader) {
    if (!reader.Wants(record)) return;
    if (reader.waiting.records.size() < TraceReader::kMostWaiting) {
      reader.waiting.records.push_back(record);
    } else {
      ++reader.waiting.lost;
    }
  });
}

}  // namespace vrnic::daemon
