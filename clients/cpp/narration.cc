#include "clients/cpp/narration.h"

namespace vrnic::internal {
namespace {

using abi::Note;

uint8_t NoteFlagsOf(const ReceiveRequest& /*request*/) { return 0; }

uint8_t NoteFlagsOf(const SendRequest& request) {
  const bool fetches = request.opcode == Opcode::kRead || request.opcode == Opcode::kCompareSwap ||
                       request.opcode == Opcode::kFetchAdd || IsMaskedAtomic(request.opcode);
  return (request.signalled ? Note::kSignalled : 0) | (fetches ? Note::kFetches : 0);
}

bool MovesBytes(const ReceiveRequest& /*request*/) { return true; }

bool MovesBytes(const SendRequest& request) {
  return request.opcode != Opcode::kBindWindow && request.opcode != Opcode::kRegister &&
         request.opcode != Opcode::kConfigureKey;
}

// If the daemon has gone, the call that is being narrated finds that out itself.
void Narrate(OpenDevice& context, std::span<const Note> notes) {
  context.session->attachment().Tell(context.id, notes).IgnoreError();
}

template <typename Request>
absl::Status PostNarrated(OpenDevice& context, WorkQueue& queue, uint32_t number,
                          std::span<const Request> requests, Note::Kind kind) {
  if (!context.session->attachment().checked()) [[likely]]
    return queue.Post(requests);
  for (const Request& request : requests) {
    std::vector<Note> notes = {
        {.kind = kind, .flags = NoteFlagsOf(request), .queue = number, .wr_id = request.id}};
    for (const Sge& sge : request.local) {
      if (!MovesBytes(request) || notes.size() == abi::kMostNotes) break;
      notes.push_back(
          {.kind = Note::kBuffer, .address = sge.address, .length = sge.length, .key = sge.key});
    }
    Narrate(context, notes);
  }
  absl::Status posted = queue.Post(requests);
  if (!posted.ok()) {
    const Note refused{.kind = Note::RefusalOf(kind),
                       .error = static_cast<uint16_t>(ErrnoOf(posted)),
                       .queue = number,
                       .wr_id = requests.front().id,
                       .length = static_cast<uint32_t>(requests.size()),
                       .sges = static_cast<uint32_t>(requests.front().local.size())};
    Narrate(context, {&refused, 1});
  }
  return posted;
}

}  // namespace

absl::Status Post(OpenDevice& context, WorkQueue& queue, uint32_t number,
                  std::span<const SendRequest> requests) {
  return PostNarrated(context, queue, number, requests, Note::kSend);
}

absl::Status Post(OpenDevice& context, WorkQueue& queue, uint32_t number,
                  std::span<const ReceiveRequest> requests, Note::Kind kind) {
  return PostNarrated(context, queue, number, requests, kind);
}

void NarratePolled(OpenDevice& context, std::span<const Completion> completions) {
  if (!context.session->attachment().checked()) [[likely]]
    return;
  for (const Completion& completion : completions) {
    const Note note{.kind = Note::CompletionOf(completion.status, completion.received),
                    .queue = completion.qp_number,
                    .wr_id = completion.id};
    Narrate(context, {&note, 1});
  }
}

}  // namespace vrnic::internal
