// A device in virtual time, and a client whose QP is its own peer. An input says what the client
// writes into its rings, and what comes from the wire. The lab puts all that happens into words.
#pragma once

#include <optional>

#include "daemon/fabric/directory.h"
#include "daemon/lab/observatory.h"
#include "daemon/models/model.h"
#include "daemon/verbs/context.h"
#include "tests/fuzz/target.h"
#include "tests/sim/framed_stream.h"

namespace vrnic::daemon::fuzz {

// How a client lays out its rings, and tells of a post.
struct Driver {
  const Model* model;
  const RingFormat& (*format)();
  uint32_t send_stride;
  uint32_t receive_stride;
  uint32_t cq_stride;
  bool big_endian = false;
  uint8_t unposted = 0;  // Each byte of a fresh send ring.
};

// The first step of an input.
struct Setup {
  enum Option : uint16_t {
    kSharedReceives = 1 << 0,
    kScatters = 1 << 1,
    kSignsDescriptors = 1 << 2,
    kCompresses = 1 << 3,
    kManaged = 1 << 4,
    kOnRoce = 1 << 5,  // Of an iWARP card that can be.
    kCrc = 1 << 6,
    kMarkers = 1 << 7,
    kStripsVlans = 1 << 8,
    kStrides = 1 << 9,  // Frames go by RSS to a striding work queue.
  };

  bool Has(Option option) const { return (options & option) != 0; }
  Framing framing() const { return {Has(kCrc), Has(kMarkers)}; }

  QpType type = QpType::kRc;
  uint8_t reserved = 0;
  uint16_t options = 0;
};

// Each later step starts with one of these. The device then runs for a while.
enum class Act : uint8_t {
  kSend,      // Posts the bytes to the send ring.
  kReceive,   // Or to the receive ring.
  kArrive,    // They come from the wire.
  kScribble,  // They go anywhere in the rings and records, at an offset of 16 bits.
  kWait,      // Long enough for timers.
  kModify,    // To a QpState. After Reset, the QP is connected again.
  kCount,
};

class Rig : private DeviceHost, private Link {
 public:
  // The registered bytes, from address 0. The second half is not in shared pages.
  static constexpr uint32_t kMemoryBytes = 1 << 15;
  static constexpr uint32_t kQkey = 0x1111;
  // Every device here gives the same numbers.
  static constexpr uint32_t kSender = 0x200;
  static constexpr uint32_t kKey = 0x109d;
  static constexpr uint32_t kWindowKey = 0x12d7;
  static constexpr uint32_t kIndirectKey = 0x1300;
  static constexpr uint32_t kFastKey = 0x1400;
  static Gid Address() { return Gid::FromIpv4({127, 0, 0, 1}); }

  // With this, the input is the QP's peer, and what the QP sends is lost.
  using Wire = void (*)(Rig&, Reader bytes);

  // Gives the first fault or drop, or an error if nothing was completed.
  static absl::Status Play(const Driver& driver, std::string_view input, Wire wire = nullptr);

  Device& device() { return device_; }
  std::string& inbound_stream() { return (*stream_)[1].bytes; }

 private:
  struct Layout;

  Rig(const Driver& driver, const Setup& setup, Wire wire);

  Scheduler& scheduler() override { return world_.scheduler; }
  std::unique_ptr<QpTransport> MakeTransport(QueuePair& qp) override;
  std::optional<Mac> Resolve(const Gid& /*destination*/) override { return Mac(); }
  bool Send(const Path& path, const Burst& burst) override;
  std::optional<uint32_t> Capacity(const Path& /*path*/) override { return std::nullopt; }

  void MakeKeys();
  absl::Status MakeQueues();
  absl::Status Steer(QueuePair::Spec spec);
  absl::Status Connect(QueuePair& qp, const QueuePair& peer);
  void Perform(Reader step);
  void Post(std::span<char> ring, uint32_t stride, std::span<uint32_t> record, uint32_t& posted,
            std::string_view bytes) const;
  void RunFor(Duration time);
  SharedBytes Shared(std::span<const std::byte> bytes) const;

  const Driver& driver_;
  const Setup setup_;
  const Wire wire_;
  sim::World world_{1};
  Directory directory_;
  Observatory observatory_{1, directory_};
  std::shared_ptr<ClientMemory> client_memory_;
  ipc::Mapping mapping_;
  Layout* layout_ = nullptr;
  sim::ByteWays stream_ = std::make_shared<std::array<sim::ByteWay, 2>>();
  Device device_;
  std::atomic<uint32_t> ring_for_receives_ = 0;
  ipc::UniqueFd events_;
  std::optional<Context> context_;
  ProtectionDomain* domain_ = nullptr;
  CompletionQueue* cq_ = nullptr;
  QueuePair* sender_ = nullptr;
  QueuePair* receiver_ = nullptr;  // The same, but on XRC and DC.
  uint32_t sends_ = 0;
  uint32_t receives_ = 0;
};

}  // namespace vrnic::daemon::fuzz
