// What a peer says to set up a connection: the InfiniBand CM's datagrams, and MPA's frames.
#include "daemon/cm/mpa_negotiation.h"
#include "daemon/models/model.h"
#include "tests/cm/simulation.h"
#include "tests/fuzz/target.h"

namespace vrnic::daemon::fuzz {
namespace {

// Each step has one of these, and then a datagram. It is what the program does after the datagram.
enum class Reaction : uint8_t { kAccept, kReject, kDisconnect, kDestroy, kWait, kIgnore, kCount };

// The simulation's server listens and connects, on RC and on UD. The input is its client.
class CmRig {
 public:
  CmRig() {
    world_.network = [](const CmMessage& /*message*/) { return std::vector<Duration>(); };
    for (const PortSpace space : {PortSpace::kTcp, PortSpace::kUdp}) {
      world_.Listen(2, space);
      CmId& id = world_.NewId(world_.server, space);
      Require(cm().ResolveAddress(id, std::nullopt, world_.client.address).ok() &&
                  world_.Await(world_.server) && cm().ResolveRoute(id).ok() &&
                  world_.Await(world_.server) && cm().Connect(id, {.qp = Qpn{11}}).ok(),
              "an id can connect");
    }
  }
  ~CmRig() { cm().Close(*world_.server.channel); }

  absl::Status Play(std::string_view input) {
    for (Reader step : StepsOf(input)) {
      if (step.rest().empty()) continue;
      const int reaction = step.Take<uint8_t>() % static_cast<int>(Reaction::kCount);
      world_.Inject(step.Take<Mad>());
      while (true) {
        const auto event = cm().TakeEvent(*world_.server.channel);
        if (!event.ok()) break;
        React(*event, static_cast<Reaction>(reaction));
      }
      if (static_cast<Reaction>(reaction) == Reaction::kWait) world_.Run(std::chrono::minutes(1));
    }
    return events_ != 0 ? absl::OkStatus() : Error(EPROTO, "the program heard of nothing");
  }

  const std::vector<CmMessage>& sent() const { return world_.sent; }

 private:
  RdmaCm& cm() { return world_.cm(); }

  void React(const QueuedCmEvent& event, Reaction reaction) {
    ++events_;
    CmId& id = *cm().Find(*world_.server.channel, event.handle).value();
    for (const QpState state : {QpState::kInit, QpState::kRtr, QpState::kRts}) {
      cm().QpAttributesFor(id, state).IgnoreError();
    }
    std::optional<CmParameters> own;
    if (event.event.type == CmEventType::kConnectRequest) own = CmParameters{.qp = Qpn{22}};
    if (reaction == Reaction::kAccept) cm().Accept(id, own, 1).IgnoreError();
    if (reaction == Reaction::kReject) cm().Reject(id, "no", false).IgnoreError();
    if (reaction == Reaction::kDisconnect) cm().Disconnect(id).IgnoreError();
    if (reaction == Reaction::kDestroy) cm().Destroy(id);
  }

  CmSimulation world_;
  uint32_t events_ = 0;
};

Seeds CmSeeds() {
  const auto say = [](const CmMessage& message, Reaction reaction = Reaction::kAccept) {
    return Step(reaction, Raw(EncodeCmMessage(message)));
  };
  CmSimulation peer(2);
  for (const PortSpace space : {PortSpace::kTcp, PortSpace::kUdp}) {
    peer.Connect({.qp = Qpn{33}, .private_data = "hello"}, space);
  }
  const CmMessage& request = peer.sent.at(0);
  CmRig rig;
  rig.Play(say(request)).IgnoreError();
  const auto answer = [&](size_t index, const CmBody& body) {
    const CmMessage& to = rig.sent().at(index);
    return say({to.transaction, 0, index == 2 ? request.sender : 77, to.sender, body});
  };
  const std::string accepted = say(request) + answer(2, CmRtu{});
  return {accepted + answer(2, CmDreq{22}),
          accepted + say(request, Reaction::kWait),
          say(request, Reaction::kReject),
          say(peer.sent.at(1)),
          answer(0, CmMra{}) + answer(0, CmRep{.qp = 44}) + answer(0, CmDrep{}),
          answer(0, CmRej{.reason = RejectReason::kConsumer}),
          answer(1, CmSidrRep{.qp = 44, .qkey = kRdmaCmQkey})};
}

absl::Status NegotiateMpa(std::string_view input) {
  const bool reply = input.find("Rep") < MpaFrame::kHeaderBytes;
  size_t length = 0;
  while (true) {
    VRNIC_ASSIGN_OR_RETURN(const size_t missing, MpaFrame::Missing(input.substr(0, length), reply));
    if (missing == 0) break;
    length += missing;
    if (length > input.size()) return Error(EPROTO, "the frame is cut short");
  }
  const std::vector<char> exact(input.begin(), input.begin() + length);
  const MpaFrame frame = MpaFrame::Decode({exact.data(), exact.size()});
  Require(MpaFrame::Decode(frame.Encode()) == frame, "a frame survives being encoded");
  PrivateDataOf(frame);
  const CmParameters own{.private_data = "hi", .responder_resources = 4, .initiator_depth = 4};
  for (const Card* card : {&kErdmaModel.card, &kCxgb3Model.card}) {
    StreamTerms terms;
    if (reply) {
      TakeMpaReply(*card, own, frame, terms);
      continue;
    }
    OfferOf(*card, frame);
    for (const MpaFrame& answer :
         {MakeMpaReply(*card, frame, own, terms), MakeMpaRejection(*card, frame, "no")}) {
      Require(MpaFrame::Missing(answer.Encode(), true).value_or(1) == 0, "an answer is whole");
    }
  }
  return absl::OkStatus();
}

Seeds MpaSeeds() {
  const CmParameters own{.private_data = "hello", .responder_resources = 2, .initiator_depth = 2};
  Seeds seeds;
  for (const Card* card : {&kErdmaModel.card, &kCxgb3Model.card}) {
    StreamTerms terms;
    const MpaFrame request = MakeMpaRequest(*card, own);
    seeds.push_back(request.Encode());
    seeds.push_back(MakeMpaReply(*card, request, own, terms).Encode());
  }
  return seeds;
}

}  // namespace

std::vector<Target> CmTargets() {
  return {{"cm", [](std::string_view input) { return CmRig().Play(input); }, CmSeeds, 200},
          {"mpa", NegotiateMpa, MpaSeeds, 2000}};
}

}  // namespace vrnic::daemon::fuzz
