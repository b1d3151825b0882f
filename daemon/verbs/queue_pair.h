#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "daemon/verbs/completion_queue.h"
#include "daemon/verbs/cross_channel.h"
#include "daemon/verbs/ethernet_options.h"
#include "daemon/verbs/iwarp.h"
#include "daemon/verbs/observer.h"
#include "daemon/verbs/qp_attributes.h"
#include "daemon/verbs/qp_meter.h"
#include "daemon/verbs/receive_queue.h"
#include "daemon/verbs/shared_receive_queue.h"

namespace vrnic::daemon {

class Device;

// What moves a QP's messages. The QP holds the rules; this holds the progress.
class QpTransport : public Task {
 public:
  using Task::Task;

  // A control verb is about to change or destroy the QP: acknowledge what it has taken.
  virtual void Settle() = 0;
  // A control verb has changed the QP.
  virtual void OnModified(QpState previous) = 0;

  virtual Psn next_send_psn() const = 0;
  virtual Psn next_receive_psn() const = 0;
  // How many of its context's waiting bursts it holds, if its QP can change contexts.
  virtual uint32_t waiting_bursts() const { return 0; }
  // Null unless it has had an iWARP connection.
  virtual const IwarpStatus* iwarp_status() const { return nullptr; }
};

class QueuePair final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kQp;

  struct Spec {
    QpType type{};
    ProtectionDomain* domain = nullptr;
    CompletionQueue* send_cq = nullptr;
    CompletionQueue* receive_cq = nullptr;
    SharedReceiveQueue* srq = nullptr;
    QpCapacity capacity;
    std::optional<RingMemory> send_ring;
    std::optional<RingMemory> receive_ring;
    bool signal_all = false;
    uint64_t cookie = 0;
    uint32_t user_index = 0;
    bool block_own_multicast = false;
    std::optional<Congestion> congestion;
    QpSwitches switches;
    QpOffloads offloads;
    XrcDomain* xrc_domain = nullptr;  // Of an XRC receive QP, which only its domain makes.
    uint64_t dc_key = 0;              // Of a DC target.
    EthernetOptions ethernet;
  };

  static absl::StatusOr<QueuePair*> Create(Context& context, Spec spec);

  QueuePair(Context& context, const Spec& spec, std::unique_ptr<SendRing> send_ring,
            std::unique_ptr<ReceiveRing> receive_ring);
  ~QueuePair() override;

  // Checks the whole change before it makes any of it.
  absl::Status Modify(QpChange change);

  // A paused QP finishes what it has begun, but starts no request of its own or of its peer's.
  void SetPaused(bool paused) {
    paused_ = paused;
    transport_->Wake();
  }
  // From now until Reset, it stops in SQD after a signature error.
  absl::Status PipelineSignatures();
  // For its device, when a port has changed.
  void FollowPort();
  void OnPortDown(uint8_t port);
  // For its XRC domain, when the context that it counted as being in has let go of it.
  void PassTo(Context& heir);

  // The rest is for the transport. A change of state only wakes it, so these are safe to call from
  // anywhere inside it.

  std::optional<Fault> TakeReceive(ReceiveRequest& request) {
    if (cross_channel_.HoldsReceive(receive_queue_.position())) [[unlikely]]
      return std::nullopt;
    return srq_ != nullptr ? srq_->Take(request) : receive_queue_.Take(request);
  }
  // Whether the client has posted something that needs a turn, since the last look.
  bool HasNewPosts() {
    // Before RTS the records may still hold counts from before the last Reset.
    if (state_ < QpState::kRts) return false;
    const bool sends = send_ring_ != nullptr && send_ring_->Refresh();
    if (sends) meter_.OnLook(*send_ring_);
    return (state_ == QpState::kError && receive_queue_.Refresh()) || sends;
  }
  void Complete(Completion completion);
  // A work request has been completed with `fault`. Only a reliable QP fails as a whole.
  void FailSendQueue(Fault fault);
  void FailReceiveQueue(Fault fault);
  // There is no work request to blame, so an event tells the program.
  void Abort(Fault fault);
  // A DC target only counts what has ended one of its connections.
  void Survive(Fault fault);
  // Comes before any of those, where more is known than the fault.
  void Explain(Fault fault, const Evidence& evidence);
  void NoteDrop(Drop drop, uint32_t packets, const Evidence& evidence = {});
  void NoteRefusal(Fault fault, uint32_t packets, Evidence evidence);
  void NoteDrained();
  // `received` if a request of the peer's has found it.
  void NoteSignatureError(const SignatureError& error, bool received);
  void Raise(EventType type);

  // An XRC receive QP acts for the SRQ that a message names, until that message has ended.
  Fault SelectSrq(uint32_t number, bool mid_message);
  void ReleaseSrq();
  // Where a peer's keys must be, in a request that names `srq`. Null if that SRQ has gone.
  const ProtectionDomain* DomainFor(uint32_t srq) const {
    return xrc_domain_ == nullptr ? domain_.get() : DomainOfXrcSrq(srq);
  }

  // What the MigReq bit of its packets says.
  bool migrated() const { return attributes_.migration == MigrationState::kMigrated; }
  // Moves to the alternate path. Returns false unless the QP was armed.
  bool Migrate();
  // Whether it has done so since the last call.
  bool TakePathChange() { return std::exchange(path_changed_, false); }
  // Acts on the MigReq bit of a packet that came to `port` while the QP was not migrated. Returns
  // false if the packet is to be dropped.
  bool FollowPeer(uint8_t port, const Path& path, bool peer_migrated);
  // On iWARP the connection sets these, and not the program.
  void Enter(QpState state);
  void SetReadDepths(uint32_t outbound, uint32_t inbound);

  Task* task() override { return transport_.get(); }
  QpTransport& transport() const { return *transport_; }
  Device& device() const { return device_; }
  Qpn number() const { return number_; }
  QpType type() const { return type_; }
  QpState state() const { return state_; }
  bool receiving() const { return state_ >= QpState::kRtr && state_ != QpState::kError; }
  bool draining() const { return draining_; }
  bool paused() const { return paused_; }
  const QpSwitches& switches() const { return switches_; }
  CrossChannel& cross_channel() { return cross_channel_; }
  // The longest message, and the longest response, that comes inside its completion.
  uint32_t scattered_receive_bytes() const { return scattered_receive_bytes_; }
  uint32_t scattered_response_bytes() const { return scattered_response_bytes_; }
  const QpAttributes& attributes() const { return attributes_; }
  const QpCapacity& capacity() const { return capacity_; }
  const Path& path() const { return path_; }
  bool signal_all() const { return signal_all_; }
  bool blocks_own_multicast() const { return block_own_multicast_; }
  Congestion congestion() const { return congestion_; }
  std::string_view last_error() const { return last_error_; }
  Fault failure() const { return failure_; }  // Until the QP works again.

  const XrcDomain* xrc_domain() const { return xrc_domain_; }
  uint64_t dc_key() const { return dc_key_; }
  const EthernetOptions& ethernet() const { return ethernet_; }

  // An XRC receive QP has these two only while it has selected an SRQ.
  const ProtectionDomain& domain() const { return *domain_; }
  const ProtectionDomain& receive_domain() const {
    return srq_ != nullptr ? srq_->domain() : *domain_;
  }
  bool IsIn(const ProtectionDomain* domain) const { return domain_.get() == domain; }
  // Either may be null.
  const CompletionQueue* send_cq() const { return send_cq_.get(); }
  const CompletionQueue* receive_cq() const { return receive_cq_.get(); }
  // For lists, in which 0 stands for none.
  uint32_t send_cq_number() const { return send_cq() != nullptr ? send_cq_->number() : 0; }
  uint32_t receive_cq_number() const {
    return receive_cq() != nullptr && xrc_domain_ == nullptr ? receive_cq_->number() : 0;
  }
  bool Uses(const CompletionQueue& cq) const {
    return send_cq_.get() == &cq || receive_cq_.get() == &cq;
  }
  bool has_srq() const { return own_srq_.get() != nullptr; }
  SharedReceiveQueue* srq() const { return srq_; }  // Its own, or the one that it has selected.
  SendRing* send_ring() const { return send_ring_.get(); }  // Null if it never sends.
  ReceiveQueue& receive_queue() { return receive_queue_; }

  QpMeter& meter() { return meter_; }
  Fill MeasureSendQueue() {
    return send_ring_ != nullptr ? meter_.Measure(*send_ring_, state_ >= QpState::kRts) : Fill();
  }
  Fill MeasureReceiveQueue() {
    return has_srq() ? srq_->Measure() : receive_queue_.Measure(state_ != QpState::kReset);
  }

 private:
  const ProtectionDomain* DomainOfXrcSrq(uint32_t number) const;
  absl::Status ModifyIwarp(const QpChange& change);
  absl::Status CheckValues(const QpChange& change) const;
  // Returns the alternate path that the QP would then have.
  absl::StatusOr<Path> CheckAlternate(const QpChange& change) const;
  void Apply(const QpChange& change);
  void ApplyMigration(const QpChange& change);
  void Fail(Fault fault, QpState state);

  Device& device_;
  Qpn number_;
  QpType type_;
  QpState state_ = QpState::kReset;
  bool signal_all_;
  bool block_own_multicast_;
  Congestion congestion_;
  QpSwitches switches_;
  uint8_t scattered_receive_bytes_ = 0;
  uint8_t scattered_response_bytes_ = 0;
  bool paused_ = false;
  bool path_changed_ = false;
  bool migration_error_raised_ = false;
  bool pipelines_signatures_ = false;
  bool draining_ = false;
  bool notify_when_drained_ = false;
  uint32_t user_index_;
  QpCapacity capacity_;
  QpAttributes attributes_;
  Path path_;
  std::string_view last_error_;
  Fault failure_{};

  Use<ProtectionDomain> domain_;
  Use<CompletionQueue> send_cq_;
  Use<CompletionQueue> receive_cq_;
  Use<SharedReceiveQueue> own_srq_;
  SharedReceiveQueue* srq_;
  XrcDomain* xrc_domain_;
  uint32_t xrc_srq_ = 0;
  uint64_t dc_key_;
  std::unique_ptr<SendRing> send_ring_;
  ReceiveQueue receive_queue_;
  Path alternate_path_;
  EthernetOptions ethernet_;
  CrossChannel cross_channel_;
  QpMeter meter_;
  std::unique_ptr<QpTransport> transport_;
};

}  // namespace vrnic::daemon
