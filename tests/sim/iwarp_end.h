// A node whose QP speaks iWARP.
#pragma once

#include <cstring>

#include "daemon/transport/iwarp/endpoint.h"
#include "tests/sim/node.h"

namespace vrnic::daemon::sim::iwarp {

inline constexpr Duration kWhile = std::chrono::milliseconds(100);

// A base ahead of Node, so that it outlives the QP, whose end sets it.
struct Ending {
  std::optional<int> ended;
};

struct End : Ending, Node {
  End(World& world, uint32_t id, const Model& model = kErdmaModel, bool mapped = true)
      : Node(world, id, QpType::kRc, mapped, model) {}

  void Begin(std::unique_ptr<Stream> stream, StreamTerms terms, uint32_t depth = 4) {
    terms.outbound_reads = terms.inbound_reads = depth;
    ended.reset();
    static_cast<IwarpEndpoint&>(qp().transport())
        .Begin(std::move(stream), terms, Fault::kNone,
               [&ended = ended](int error) { ended = error; });
  }

  std::vector<Status> Statuses(bool received) const {
    std::vector<Status> statuses;
    for (const auto& completion : Completions(received)) statuses.push_back(completion.status);
    return statuses;
  }
  const IwarpStatus& status() const { return *qp().transport().iwarp_status(); }
  TerminateCause cause() const { return TerminateHeader::Decode(status().terminate).cause; }
};

inline uint64_t Word(const Node& node, uint32_t offset) {
  uint64_t word;
  memcpy(&word, &node.memory()[offset], sizeof word);
  return word;
}

}  // namespace vrnic::daemon::sim::iwarp
