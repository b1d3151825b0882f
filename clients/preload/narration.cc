#include "clients/preload/narration.h"

#include <cstdlib>

#include "clients/preload/client.h"
#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

using abi::Note;

constexpr size_t kMostNotedSges = 32;

void TellNotes(const File& file, std::span<const Note> notes) {
  if (notes.empty() || Section::Entered()) return;
  const Section section;
  if (file.live()) Tell(abi::AttachVerb::kNotes, file.state.context, std::as_bytes(notes));
}

// Fills an array of notes, and keeps each request in one message with its buffers.
class NoteWriter {
 public:
  NoteWriter(const File& file, Note* notes, uint32_t& count)
      : file_(file), notes_(notes), count_(count) {}

  void Begin(const Note& note, size_t sges = 0) {
    if (count_ + 1 + std::min(sges, kMostNotedSges) > abi::kMostNotes) Flush();
    notes_[count_++] = note;
  }
  void AddBuffers(const ibv_sge* sges, size_t count) {
    for (const ibv_sge& sge : std::span(sges, std::min(count, abi::kMostNotes - count_))) {
      notes_[count_++] = {
          .kind = Note::kBuffer, .address = sge.addr, .length = sge.length, .key = sge.lkey};
    }
  }
  void Flush() { TellNotes(file_, {notes_, std::exchange(count_, 0)}); }

 private:
  const File& file_;
  Note* notes_;
  uint32_t& count_;
};

// The same, for the length of one call.
class NoteBatch : public NoteWriter {
 public:
  explicit NoteBatch(const File& file) : NoteWriter(file, notes_, count_) {}
  ~NoteBatch() { Flush(); }

 private:
  Note notes_[abi::kMostNotes];
  uint32_t count_ = 0;
};

Note SendNote(const ibv_qp& qp, uint64_t wr_id, unsigned send_flags, bool fetches) {
  const int flags = ((send_flags & IBV_SEND_SIGNALED) != 0 ? Note::kSignalled : 0) |
                    (fetches ? Note::kFetches : 0);
  return {.kind = Note::kSend,
          .flags = static_cast<uint8_t>(flags),
          .queue = qp.qp_num,
          .wr_id = wr_id};
}

Note::Kind KindOfPolled(ibv_wc_status status, ibv_wc_opcode opcode) {
  return Note::CompletionOf(static_cast<Status>(status), (opcode & IBV_WC_RECV) != 0);
}

// Some providers negate their errnos.
Note RefusalNote(Note::Kind post, uint32_t queue, uint64_t wr_id, uint32_t count, int error) {
  return {.kind = Note::RefusalOf(post),
          .error = static_cast<uint16_t>(abs(error)),
          .queue = queue,
          .wr_id = wr_id,
          .length = count};
}

// How many requests there are from `refused` on; 0 if a provider has left that unset.
template <typename Request>
uint32_t CountRefused(const Request* requests, const Request* refused) {
  uint32_t count = 0;
  for (; requests != nullptr; requests = requests->next) count += count != 0 || requests == refused;
  return count;
}

// A full queue is how many programs pace themselves, so an unchecked one tells only of the first.
bool ShouldTellRefusal(const File& file, const ibv_qp* qp) {
  if (file.datapath.narrated != nullptr) return true;
  return qp != nullptr &&
         !std::atomic_ref(file.datapath.queues[qp->handle].told_refusal).exchange(true);
}

struct Building {
  explicit Building(ibv_qp_ex* qp)
      : file(*FileAt(qp->qp_base.context->cmd_fd)),
        state(file.datapath.narrated[qp->qp_base.handle]),
        writer(file, state.notes, state.untold) {}

  // Ends the batch. Returns the note that would take it back.
  Note TakeRequests(const ibv_qp& qp) {
    return RefusalNote(Note::kSend, qp.qp_num, state.first_wr_id, std::exchange(state.requests, 0),
                       0);
  }

  const File& file;
  NarratedQp& state;
  NoteWriter writer;
};

// The program may have closed the context's descriptor, and then nothing is built.
bool IsNarrated(const ibv_qp_ex* qp) {
  const File* file = FileAt(qp->qp_base.context->cmd_fd);
  return file != nullptr && file->datapath.narrated != nullptr;
}

template <auto kFunction, bool kFetches, typename... Arguments>
void BeginRequest(ibv_qp_ex* qp, Arguments... arguments) {
  if (!IsNarrated(qp)) return;
  Building building(qp);
  if (building.state.requests++ == 0) building.state.first_wr_id = qp->wr_id;
  building.writer.Begin(SendNote(qp->qp_base, qp->wr_id, qp->wr_flags, kFetches), kMostNotedSges);
  (building.state.provider.*kFunction)(qp, arguments...);
}

template <auto kFunction, bool kFetches = false>
void WrapBuilder(ibv_qp_ex& qp) {
  if (qp.*kFunction != nullptr) qp.*kFunction = BeginRequest<kFunction, kFetches>;
}

void SetSge(ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
  if (!IsNarrated(qp)) return;
  Building building(qp);
  const ibv_sge sge{address, length, key};
  building.writer.AddBuffers(&sge, 1);
  building.state.provider.wr_set_sge(qp, key, address, length);
}

void SetSges(ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
  if (!IsNarrated(qp)) return;
  Building building(qp);
  building.writer.AddBuffers(sges, count);
  building.state.provider.wr_set_sge_list(qp, count, sges);
}

void AbortSends(ibv_qp_ex* qp) {
  if (!IsNarrated(qp)) return;
  Building building(qp);
  building.writer.Begin(building.TakeRequests(qp->qp_base));
  building.writer.Flush();
  building.state.provider.wr_abort(qp);
}

}  // namespace

void NarrateSends(const File& file, const ibv_qp& qp, const ibv_send_wr* requests) {
  NoteBatch batch(file);
  for (const ibv_send_wr* request = requests; request != nullptr; request = request->next) {
    const ibv_wr_opcode opcode = request->opcode;
    const bool fetches = opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
                         opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    const bool has_buffers = opcode != IBV_WR_LOCAL_INV && opcode != IBV_WR_BIND_MW &&
                             (fetches || (request->send_flags & IBV_SEND_INLINE) == 0);
    const size_t sges = has_buffers ? std::max(request->num_sge, 0) : 0;
    batch.Begin(SendNote(qp, request->wr_id, request->send_flags, fetches), sges);
    batch.AddBuffers(request->sg_list, sges);
  }
}

void NarrateReceives(const File& file, Note::Kind kind, uint32_t queue,
                     const ibv_recv_wr* requests) {
  NoteBatch batch(file);
  for (const ibv_recv_wr* request = requests; request != nullptr; request = request->next) {
    const size_t sges = std::max(request->num_sge, 0);
    batch.Begin({.kind = kind, .queue = queue, .wr_id = request->wr_id}, sges);
    batch.AddBuffers(request->sg_list, sges);
  }
}

int NarrateBind(const File& file, ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  NoteBatch(file).Begin(SendNote(*qp, bind->wr_id, bind->send_flags, /*fetches=*/false));
  const int error = file.datapath.provider.bind_mw(qp, window, bind);
  if (error != 0)
    NoteBatch(file).Begin(RefusalNote(Note::kSend, qp->qp_num, bind->wr_id, 1, error));
  return error;
}

int NarrateBuiltSends(const File& file, ibv_qp_ex* qp) {
  // Once the provider has let go of its lock, the state is another thread's.
  Building building(qp);
  building.writer.Flush();
  Note refusal = building.TakeRequests(qp->qp_base);
  const int error = file.datapath.queues[qp->qp_base.handle].complete_sends(qp);
  refusal.error = static_cast<uint16_t>(abs(error));
  if (error != 0) TellNotes(file, {&refusal, 1});
  return error;
}

void NarratePolled(const File& file, std::span<const ibv_wc> completions) {
  NoteBatch batch(file);
  for (const ibv_wc& completion : completions) {
    batch.Begin({.kind = KindOfPolled(completion.status, completion.opcode),
                 .queue = completion.qp_num,
                 .wr_id = completion.wr_id});
  }
}

void NarratePolled(const File& file, ibv_cq_ex* cq) {
  const ibv_wc_opcode opcode = cq->status == IBV_WC_SUCCESS ? ibv_wc_read_opcode(cq) : IBV_WC_SEND;
  Note note{.kind = KindOfPolled(cq->status, opcode),
            .flags = Note::kByCq,
            .queue = cq->handle,
            .wr_id = cq->wr_id};
  if (cq->read_qp_num != nullptr) {
    note.flags = 0;
    note.queue = ibv_wc_read_qp_num(cq);
  }
  TellNotes(file, {&note, 1});
}

void NarrateExtended(NarratedQp& narrated, ibv_qp_ex& qp) {
  narrated.provider = qp;
  narrated.requests = narrated.untold = 0;
  WrapBuilder<&ibv_qp_ex::wr_atomic_cmp_swp, true>(qp);
  WrapBuilder<&ibv_qp_ex::wr_atomic_fetch_add, true>(qp);
  WrapBuilder<&ibv_qp_ex::wr_rdma_read, true>(qp);
  WrapBuilder<&ibv_qp_ex::wr_bind_mw>(qp);
  WrapBuilder<&ibv_qp_ex::wr_local_inv>(qp);
  WrapBuilder<&ibv_qp_ex::wr_rdma_write>(qp);
  WrapBuilder<&ibv_qp_ex::wr_rdma_write_imm>(qp);
  WrapBuilder<&ibv_qp_ex::wr_send>(qp);
  WrapBuilder<&ibv_qp_ex::wr_send_imm>(qp);
  WrapBuilder<&ibv_qp_ex::wr_send_inv>(qp);
  qp.wr_set_sge = SetSge;
  qp.wr_set_sge_list = SetSges;
  qp.wr_abort = AbortSends;
}

void NarrateRefusal(const File& file, const ibv_qp& qp, const ibv_send_wr* requests,
                    const ibv_send_wr* refused, int error) {
  if (!ShouldTellRefusal(file, &qp)) return;
  const uint32_t count = CountRefused(requests, refused);
  if (count == 0) return;
  Note note = RefusalNote(Note::kSend, qp.qp_num, refused->wr_id, count, error);
  note.sges = std::max(refused->num_sge, 0);
  if ((refused->send_flags & IBV_SEND_INLINE) != 0) {
    for (const ibv_sge& sge : std::span(refused->sg_list, std::exchange(note.sges, 0)))
      note.inline_bytes += sge.length;
  }
  TellNotes(file, {&note, 1});
}

void NarrateRefusal(const File& file, const ibv_qp* qp, uint32_t queue, const ibv_recv_wr* requests,
                    const ibv_recv_wr* refused, int error) {
  if (!ShouldTellRefusal(file, qp)) return;
  const uint32_t count = CountRefused(requests, refused);
  if (count == 0) return;
  Note note = RefusalNote(qp != nullptr ? Note::kReceive : Note::kSharedReceive, queue,
                          refused->wr_id, count, error);
  note.sges = std::max(refused->num_sge, 0);
  TellNotes(file, {&note, 1});
}

}  // namespace vrnic::preload
