// Puts each fault, drop and refusal into the journal, for both ends where there are two.
#pragma once

#include <vector>

#include "daemon/lab/journal.h"
#include "daemon/lab/roster.h"
#include "daemon/lab/tracer.h"

namespace vrnic::daemon {

class Explainer {
 public:
  Explainer(uint32_t shards, Roster& roster, Journal& journal, Tracer& tracer)
      : shards_(shards), roster_(roster), journal_(journal), tracer_(tracer) {}

  // These are as in Observer. The first returns its sentence.
  std::string OnFault(const QueuePair& qp, Fault fault, const Evidence& evidence);
  void OnSignatureError(const QueuePair& qp, const SignatureError& error);
  void OnFlushed(const QueuePair& qp);
  void OnStalled(const QueuePair& qp, const QueueMark* wait);
  void OnDrop(Device& device, const QueuePair* qp, Drop drop, uint32_t packets,
              const Evidence& evidence);

  // For any thread.
  void OnRefusal(Subject subject, const std::string& verb, int error, const std::string& text);

 private:
  // A device, the receiving and the sending QP, and the drop; Drop::kCount for a flush.
  using Occasion = std::tuple<uint32_t, Qpn, Qpn, Drop>;
  using Counts = std::array<Journal::Count, 2>;

  // Drops can come by the million, so within a period their repeats are only counted.
  struct Period {
    Instant end{};
    uint32_t logged = 0;
    absl::flat_hash_map<Occasion, Counts> explained;
  };

  Period& PeriodOf(const Device& device);
  // Null if `occasion` is a repeat, which is then counted, or if the period has had its fill.
  Counts* Admit(const Device& device, const Occasion& occasion, uint32_t count);
  std::string RemoteCause(const QueuePair& qp, Fault fault) const;
  Journal::Count Record(Explanation explanation);

  std::vector<Period> shards_;
  Roster& roster_;
  Journal& journal_;
  Tracer& tracer_;
};

}  // namespace vrnic::daemon
