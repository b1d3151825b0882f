#include "tests/fuzz/rig.h"

#include "daemon/transport/dc_target.h"
#include "daemon/transport/endpoint.h"
#include "daemon/transport/ethernet/endpoint.h"
#include "daemon/transport/iwarp/endpoint.h"
#include "daemon/verbs/fast_region.h"
#include "daemon/verbs/flow.h"
#include "daemon/verbs/indirect_key.h"
#include "daemon/verbs/indirection_table.h"
#include "daemon/verbs/memory_window.h"
#include "proto/abi/native_ring.h"
#include "proto/ipc/attach_client.h"

namespace vrnic::daemon::fuzz {
namespace {

constexpr Access kAnyUse =
    Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead | Access::kRemoteAtomic;
constexpr uint32_t kEntries = 64;
constexpr uint32_t kWidestStride = 256;
constexpr uint32_t kTurnsInStep = 200;
constexpr char kUntouched[kPageBytes] = {};
constexpr QpType kSenderTypes[] = {QpType::kRc,  QpType::kUc,      QpType::kUd,
                                   QpType::kDci, QpType::kXrcSend, QpType::kRawPacket};

DeviceDescription DescriptionOf(const Model& model, const Setup& setup) {
  const bool on_roce = setup.Has(Setup::kOnRoce) && model.card_on_roce != nullptr;
  return {.id = 1,
          .name = "fuzz",
          .protocol = on_roce ? Protocol::kRoce : model.protocol,
          .card = on_roce ? *model.card_on_roce : model.card};
}

template <typename T>
std::span<const std::byte> Whole(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

}  // namespace

struct Rig::Layout {
  struct Rings {
    uint32_t send_record[4];
    uint32_t receive_record[4];
    uint32_t cq_record[4];
    uint32_t cq_extra[4];
    uint32_t receive_extra[kEntries];
    char send_extra[kEntries * 16];
    alignas(64) char sends[kEntries * kWidestStride];
    char receives[kEntries * kWidestStride];
    char completions[kEntries * kWidestStride];
  };

  // The first is registered in another domain, and the second not at all.
  char before[kPageBytes];
  char memory[kMemoryBytes];
  char after[kPageBytes];
  Rings rings;
  // No input reaches these, since they could then name any memory of this process.
  abi::NativePage pages[2];
};

absl::Status Rig::Play(const Driver& driver, std::string_view input, Wire wire) {
  std::vector<Reader> steps = StepsOf(input);
  const auto setup = steps.front().Take<Setup>();
  if (std::ranges::count(kSenderTypes, setup.type) == 0) return Error(EINVAL, "no such QP type");
  Rig rig(driver, setup, wire);
  TraceReader trace;
  const Tracer::Seat seat(rig.observatory_.tracer(), trace);
  rig.MakeKeys();
  VRNIC_RETURN_IF_ERROR(rig.MakeQueues());
  VRNIC_RETURN_IF_ERROR(rig.Connect(*rig.sender_, *rig.receiver_));
  if (rig.receiver_ != rig.sender_)
    VRNIC_RETURN_IF_ERROR(rig.Connect(*rig.receiver_, *rig.sender_));
  for (const Reader& step : std::span(steps).subspan(1)) rig.Perform(step);

  Require(memcmp(rig.layout_->before, kUntouched, kPageBytes) == 0 &&
              memcmp(rig.layout_->after, kUntouched, kPageBytes) == 0,
          "only what the QP's keys grant is written");
  for (const TraceRecord& record : trace.waiting.records) {
    if (record.kind >= TraceRecord::Kind::kError) return Error(EIO, "%s", record.text);
  }
  return rig.cq_->produced() != 0 ? absl::OkStatus() : Error(EIO, "nothing was completed");
}

Rig::Rig(const Driver& driver, const Setup& setup, Wire wire)
    : driver_(driver),
      setup_(setup),
      wire_(wire),
      client_memory_(
          ClientMemory::Create(ipc::UniqueFd(open("/proc/self/mem", O_RDWR | O_CLOEXEC))).value()),
      device_(DescriptionOf(*driver.model, setup), *this, &observatory_) {
  const ipc::UniqueFd memfd = ipc::CreateSealedMemory("fuzz", sizeof(Layout));
  Require(client_memory_->AddSegment(memfd.get()).ok(), "memory can be shared");
  mapping_ = ipc::Mapping::Create(memfd.get(), sizeof(Layout)).value();
  layout_ = reinterpret_cast<Layout*>(mapping_.bytes().data());
  memset(layout_->memory, 'm', kMemoryBytes);
  memset(layout_->rings.sends, driver.unposted, sizeof layout_->rings.sends);
  device_.SetPortAddresses(device_.port(1), {{Address(), "lo", 1}});
  world_.Join(device_);
  world_.weather.cut = true;
  context_.emplace(device_, ClientIdentity{.id = 1}, driver.format(),
                   EventSockets::Create(events_).value(), ring_for_receives_);
  domain_ = context_->Make<ProtectionDomain>().value();
}

// Not every card has the last three.
void Rig::MakeKeys() {
  const auto add = [this](ProtectionDomain* domain, std::span<const std::byte> bytes) {
    const ClientAddress address{reinterpret_cast<uint64_t>(bytes.data())};
    const SharedBytes shared =
        Shared(bytes.first(std::min<size_t>(bytes.size(), kMemoryBytes / 2)));
    const auto region =
        Region::Create(client_memory_, address, bytes.size(), {{address, shared}}).value();
    const Access access = device_.limits().max_mw != 0 ? kAnyUse | Access::kBindWindow : kAnyUse;
    Require(MemoryRegion::Create(*context_, {domain, region, 0, access}).ok(), "an MR can be made");
  };
  add(domain_, Whole(layout_->memory));
  add(context_->Make<ProtectionDomain>().value(), Whole(layout_->before));
  MemoryWindow::Create(*context_, *domain_, 2).IgnoreError();
  IndirectKey::Create(*context_, *domain_, {16, 0, device_.features().block_signatures, true})
      .IgnoreError();
  const auto start = reinterpret_cast<uint64_t>(layout_->memory);
  layout_->pages[0] = {start, 1, 1};
  layout_->pages[1] = {start + 5 * kPageBytes};
  const RingView pages =
      RingView::Create(Shared(Whole(layout_->pages)), sizeof(abi::NativePage)).value();
  FastRegion::Create(*context_, *domain_, {client_memory_, pages, 2}).IgnoreError();
}

absl::Status Rig::MakeQueues() {
  const auto ring = [this](const auto& entries, uint32_t stride, const auto& record,
                           const auto& extra) {
    const SharedBytes used = Shared(Whole(entries).first(kEntries * stride));
    return RingMemory{RingView::Create(used, stride).value(), Shared(Whole(record)),
                      Shared(Whole(extra))};
  };
  const Layout::Rings& at = layout_->rings;
  const RingMemory receives =
      ring(at.receives, driver_.receive_stride, at.receive_record, at.receive_extra);
  VRNIC_ASSIGN_OR_RETURN(
      cq_, CompletionQueue::Create(
               *context_,
               {.ring = ring(at.completions, driver_.cq_stride, at.cq_record, at.cq_extra),
                .compression = setup_.Has(Setup::kCompresses) ? MiniCqe::kHash : MiniCqe::kNone}));
  QueuePair::Spec spec{
      .type = setup_.type,
      .domain = domain_,
      .send_cq = cq_,
      .receive_cq = cq_,
      .send_ring = ring(at.sends, driver_.send_stride, at.send_record, at.send_extra),
      .signal_all = true,
      .offloads = {.wqe_signatures = setup_.Has(Setup::kSignsDescriptors),
                   .scatter_receives = setup_.Has(Setup::kScatters),
                   .scatter_responses = setup_.Has(Setup::kScatters),
                   .managed_receives = setup_.Has(Setup::kManaged)}};
  const bool frames = setup_.type == QpType::kRawPacket;
  if (frames) spec.ethernet = {setup_.Has(Setup::kStripsVlans), true, true};
  SharedReceiveQueue* srq = nullptr;
  if (setup_.type == QpType::kDci || setup_.Has(Setup::kSharedReceives)) {
    VRNIC_ASSIGN_OR_RETURN(srq, SharedReceiveQueue::Create(*context_, {domain_, receives}));
  }
  if (PeerTypeOf(setup_.type) == setup_.type && !(frames && setup_.Has(Setup::kStrides))) {
    spec.srq = srq;
    spec.receive_ring = receives;
  }
  VRNIC_ASSIGN_OR_RETURN(receiver_ = sender_, QueuePair::Create(*context_, spec));

  spec.send_ring.reset();
  if (setup_.type == QpType::kDci) {
    spec.type = QpType::kDct;
    spec.srq = srq;
    VRNIC_ASSIGN_OR_RETURN(receiver_, QueuePair::Create(*context_, spec));
  } else if (setup_.type == QpType::kXrcSend) {
    VRNIC_ASSIGN_OR_RETURN(XrcDomainHandle * xrc, XrcDomainHandle::Open(*context_, {}));
    const SharedReceiveQueue::Spec of_xrc{
        .domain = domain_, .ring = receives, .xrc_domain = xrc, .cq = cq_};
    VRNIC_RETURN_IF_ERROR(SharedReceiveQueue::Create(*context_, of_xrc).status());
    VRNIC_ASSIGN_OR_RETURN(const QpHandle* handle, QpHandle::Create(*xrc, 0));
    receiver_ = &handle->qp();
  }
  spec.receive_ring = receives;
  return frames ? Steer(spec) : absl::OkStatus();
}

absl::Status Rig::Steer(QueuePair::Spec spec) {
  if (setup_.Has(Setup::kStrides)) {
    spec.type = QpType::kWorkQueue;
    spec.ethernet.striding = {kLeastLogStrides, kLeastLogStrideBytes, true};
    VRNIC_ASSIGN_OR_RETURN(QueuePair * queue, QueuePair::Create(*context_, spec));
    VRNIC_RETURN_IF_ERROR(queue->Modify({.state = QpState::kRtr}));
    VRNIC_ASSIGN_OR_RETURN(const auto* table, IndirectionTable::Create(*context_, {queue}));
    const Rss rss{.fields = kHashIpv4 | kHashUdpPorts, .key = {0x6d}, .queues = table->queues()};
    spec = {.type = QpType::kRawPacket, .domain = domain_};
    spec.ethernet.rss = std::make_shared<Rss>(rss);
    VRNIC_ASSIGN_OR_RETURN(receiver_, QueuePair::Create(*context_, spec));
  }
  return Flow::Create(*receiver_, {.port = 1}).status();
}

absl::Status Rig::Connect(QueuePair& qp, const QueuePair& peer) {
  const QpType type = qp.type();
  if (qp.ethernet().rss != nullptr && qp.receiving()) return absl::OkStatus();
  if (device_.description().protocol == Protocol::kIwarp) {
    *stream_ = {};
    static_cast<IwarpEndpoint&>(qp.transport())
        .Begin(sim::MakeFramedStream(world_, stream_, 0, setup_.framing(), setup_.framing()),
               {.initiator = true, .outbound_reads = 2, .inbound_reads = 2}, Fault::kNone,
               [](int /*error*/) {});
    return absl::OkStatus();
  }
  QpChange init{.state = QpState::kInit, .port = 1};
  QpChange ready{.state = QpState::kRtr};
  QpChange sending{.state = QpState::kRts};
  if (type != QpType::kRawPacket) {
    init.pkey_index = 0;
    sending.send_psn = Psn();
  }
  if (type == QpType::kUd) init.qkey = kQkey;
  if (IsConnected(type) || type == QpType::kDct) init.access = kAnyUse;
  if (IsConnected(type) || IsDc(type)) {
    ready.address = {.destination = Address(), .port = 1, .global = true};
    ready.address->source_gid_index = device_.FindGid(1, 1).ok() ? 1 : 0;
    ready.path_mtu = 1024;
  }
  if (IsConnected(type)) {
    ready.receive_psn = Psn();
    ready.destination_qp = peer.number();
  }
  if (IsReliable(type)) {
    if (type != QpType::kDci) ready.min_rnr_timer = 1;
    if (!IsDc(type)) ready.responder_resources = 2;
    sending.initiator_depth = sending.retry_count = sending.rnr_retry = 2;
    sending.timeout = 16;
  }
  VRNIC_RETURN_IF_ERROR(qp.Modify(init));
  VRNIC_RETURN_IF_ERROR(qp.Modify(ready));
  return type == QpType::kDct ? absl::OkStatus() : qp.Modify(sending);
}

void Rig::Perform(Reader step) {
  Layout::Rings& rings = layout_->rings;
  Duration time = std::chrono::milliseconds(10);
  switch (static_cast<Act>(step.Take<uint8_t>() % static_cast<uint8_t>(Act::kCount))) {
    case Act::kSend:
      Post(rings.sends, driver_.send_stride, rings.send_record, sends_, step.rest());
      break;
    case Act::kReceive:
      Post(rings.receives, driver_.receive_stride, rings.receive_record, receives_, step.rest());
      break;
    case Act::kArrive:
      if (wire_ != nullptr) wire_(*this, step);
      break;
    case Act::kScribble: {
      const size_t offset = step.Take<uint16_t>() % sizeof rings;
      step.rest().copy(reinterpret_cast<char*>(&rings) + offset, sizeof rings - offset);
      break;
    }
    case Act::kModify: {
      const int states = static_cast<int>(QpState::kError) + 1;
      const auto state = static_cast<QpState>(step.Take<uint8_t>() % states);
      if (sender_->Modify({.state = state}).ok() && state == QpState::kReset) {
        Connect(*sender_, *receiver_).IgnoreError();
      }
      break;
    }
    default:
      time = std::chrono::seconds(1);
  }
  RunFor(time);
}

// The formats differ in which word of the record counts, so it sets them all.
void Rig::Post(std::span<char> ring, uint32_t stride, std::span<uint32_t> record, uint32_t& posted,
               std::string_view bytes) const {
  for (; !bytes.empty(); ++posted) {
    const std::span<char> entry = ring.subspan(posted % kEntries * stride, stride);
    memset(entry.data(), 0, stride);
    bytes.remove_prefix(bytes.copy(entry.data(), stride));
  }
  std::ranges::fill(record, driver_.big_endian ? htobe32(posted) : htole32(posted));
}

void Rig::RunFor(Duration time) {
  for (uint32_t slot = 0; slot < context_->slot_limit(); ++slot) {
    Task* task = context_->TaskAt(slot);
    if (task != nullptr && task->HasNewWork()) task->Wake();
  }
  uint32_t turns = 0;
  const auto after_turn = [&] {
    auto& [out, in] = *stream_;
    if (wire_ == nullptr) in.bytes += out.bytes;
    out.bytes.clear();
    return ++turns == kTurnsInStep;
  };
  world_.RunUntil(after_turn, time);
}

bool Rig::Send(const Path& path, const Burst& burst) {
  if (wire_ != nullptr) return true;
  Path back = path;
  if (burst.service == QpType::kRawPacket) back.destination = Address();
  return world_.Send(back, burst);
}

std::unique_ptr<QpTransport> Rig::MakeTransport(QueuePair& qp) {
  Link& link = *this;
  if (device_.description().protocol == Protocol::kIwarp) {
    return std::make_unique<IwarpEndpoint>(qp, scheduler(), world_.copies);
  }
  if (CarriesFrames(qp.type())) {
    return std::make_unique<EthernetEndpoint>(qp, scheduler(), world_.copies, link);
  }
  if (qp.type() == QpType::kDct) {
    return std::make_unique<DcTarget>(qp, scheduler(), world_.copies, link);
  }
  return std::make_unique<Endpoint>(qp, scheduler(), world_.copies, link);
}

SharedBytes Rig::Shared(std::span<const std::byte> bytes) const {
  return client_memory_->Find(1, bytes.data() - mapping_.bytes().data(), bytes.size()).value();
}

}  // namespace vrnic::daemon::fuzz
