#include "daemon/control/observed_calls.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "daemon/lab/names.h"
#include "daemon/lab/sentences.h"

namespace vrnic::daemon {
namespace {

// A sentence may quote what the caller sent, and ends up on terminals.
std::string Tamed(absl::string_view text, size_t most_bytes) {
  std::string tame(text.substr(0, most_bytes));
  std::ranges::replace_if(tame, std::not_fn(absl::ascii_isprint), '?');
  return tame;
}

constexpr size_t kLongestObservedText = 600;

// These are answers, which programs and their libraries ask for all the time.
bool IsRoutine(std::string_view verb, int error) {
  return (verb == "query_gid" && error == ENODATA) ||
         (verb == "rdma_get_cm_event" && error == EAGAIN) || error == ENOTSOCK;
}

void ObserveRefusal(Observatory& observatory, const Subject& subject, const std::string& verb,
                    int error, const std::string& text) {
  observatory.explainer().OnRefusal(subject, verb, error, text);
  observatory.tracer().Publish({.kind = TraceRecord::Kind::kVerb,
                                .subject = subject,
                                .name = verb,
                                .status = NameOfErrno(error),
                                .text = text});
}

}  // namespace

absl::Status RunObserved(Client& client, std::string_view method,
                         const google::protobuf::Message& request,
                         const google::protobuf::Message& response,
                         absl::FunctionRef<absl::Status()> handler) {
  const Instant started = Clock::now();
  absl::Status status = handler();
  const Duration took = Clock::now() - started;
  const std::string_view verb = NameOfVerb(method);
  Subject subject = client.TakeSubject();
  Observatory& observatory = client.observatory();
  const int error = ErrnoOf(status);
  client.last_refusal() = Tamed(status.message(), kLongestObservedText);
  if (IsRoutine(verb, error)) return status;
  if (!status.ok()) {
    observatory.explainer().OnRefusal(subject, std::string(verb), error, client.last_refusal());
  }
  if (!observatory.tracing()) return status;
  const auto brief = [](const google::protobuf::Message& message) {
    return Tamed(message.ShortDebugString(), kLongestObservedText);
  };
  const std::string outcome = status.ok() ? brief(response) : client.last_refusal();
  observatory.tracer().Publish({.kind = TraceRecord::Kind::kVerb,
                                .subject = std::move(subject),
                                .name = std::string(verb),
                                .status = status.ok() ? "" : NameOfErrno(error),
                                .text = brief(request) + (outcome.empty() ? "" : " -> " + outcome),
                                .duration = took / std::chrono::nanoseconds(1)});
  return status;
}

absl::Status HearNotes(Client& client, uint32_t context, std::span<const std::byte> body) {
  std::array<abi::Note, abi::kMostNotes> storage;
  if (body.size() % sizeof(abi::Note) != 0 || body.size() > sizeof storage) {
    return Error(EPROTO, "a message has up to %d whole notes", abi::kMostNotes);
  }
  std::ranges::copy(body, std::as_writable_bytes(std::span(storage)).begin());
  const std::span<abi::Note> notes = std::span(storage).first(body.size() / sizeof(abi::Note));
  const auto lock = client.BeginCall();
  if (!lock) return Error(EACCES, "the client has ended");
  const Context* name = nullptr;
  {
    VRNIC_ASSIGN_OR_RETURN(const HeldContext held, client.Hold(context, Client::Purpose::kFree));
    name = &held.context;
    Auditor::Locate(held.context, notes);
    for (const abi::Note& note : notes) {
      const bool sends = note.kind == abi::Note::kSendRefused;
      if ((!sends && note.kind != abi::Note::kReceiveRefused) || note.error == 0) continue;
      const QueuePair* qp = held->device().qps().Find(note.queue);
      if (qp == nullptr || &qp->context() != name) continue;
      ObserveRefusal(client.observatory(), Subject::Of(*qp), sends ? "post_send" : "post_recv",
                     note.error, SayRefusedPost(*qp, note));
    }
  }
  client.TakeSubject();
  if (Auditor* auditor = client.auditor()) auditor->Hear(name, notes);
  return absl::OkStatus();
}

absl::Status HearRefusal(Client& client, uint32_t error, std::span<const std::byte> body) {
  const std::string text =
      Tamed({reinterpret_cast<const char*>(body.data()), body.size()}, kLongestObservedText);
  const auto lock = client.BeginCall();
  if (!lock) return Error(EACCES, "the client has ended");
  // The library cannot tell the daemon's own refusals from the agent's.
  if (!absl::StartsWith(std::exchange(client.last_refusal(), ""), text)) {
    ObserveRefusal(client.observatory(), client.TakeSubject(), "command", static_cast<int>(error),
                   text);
  }
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
