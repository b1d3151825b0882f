#include <infiniband/mlx4dv.h>
#include <infiniband/mlx5dv.h>

#include "tests/fuzz/rings.h"

namespace vrnic::daemon::fuzz {
namespace {

constexpr uint32_t kTcpHeaderBytes = 54;

std::string Zeros(size_t count) { return Padded({'\0'}, count); }
std::string Pointer(uint32_t length, uint64_t address = 64, uint32_t key = Rig::kKey) {
  return Big(length, 4) + Big(key, 4) + Big(address, 8);
}
std::string Inlined(const std::string& bytes) {
  return Padded(Big(MLX5_INLINE_SEG | bytes.size(), 4) + bytes, 16);
}
std::string Remote(uint64_t address = 15'360, uint32_t key = Rig::kKey) {
  return Big(address, 8) + Big(key, 4) + Zeros(4);
}
std::string Operands(int count) { return Padded(Big(5, 8), 8 * count); }

// The opcodes that both cards number alike, each with its segments.
std::vector<std::pair<uint32_t, std::string>> ConnectedRequests() {
  return {{MLX5_OPCODE_SEND, Pointer(3000) + Pointer(100, 20'000)},
          {MLX5_OPCODE_SEND_IMM, Inlined("a few bytes")},
          {MLX5_OPCODE_RDMA_WRITE, Remote() + Pointer(3000)},
          {MLX5_OPCODE_RDMA_WRITE_IMM, Remote() + Inlined("bytes")},
          {MLX5_OPCODE_RDMA_READ, Remote() + Pointer(3000)},
          {MLX5_OPCODE_ATOMIC_CS, Remote() + Operands(2) + Pointer(8)},
          {MLX5_OPCODE_ATOMIC_FA, Remote(20'000) + Operands(2) + Pointer(8)},
          {MLX5_OPCODE_ATOMIC_MASKED_CS, Remote() + Operands(4) + Pointer(8)},
          {MLX5_OPCODE_ATOMIC_MASKED_FA, Remote() + Operands(2) + Pointer(8)},
          {MLX5_OPCODE_NOP, ""}};
}

// Writes one request after another.
class Mlx5Queue {
 public:
  std::string operator()(uint32_t opcode, const std::string& segments, uint32_t immediate = 0) {
    const size_t bytes = 16 + segments.size();
    const std::string control = Big(position_ << 8 | opcode, 4) + Big(bytes / 16, 4) +
                                Big(MLX5_WQE_CTRL_CQ_UPDATE, 4) + Big(immediate, 4);
    position_ += (bytes + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;
    return Step(Act::kSend, control + segments);
  }

 private:
  uint32_t position_ = 0;
};

std::string Mlx5Address(uint64_t key, uint32_t qp) {
  mlx5_wqe_av av{.dqp_dct = htobe32(MLX5_EXTENDED_UD_AV | qp), .grh_gid_fl = htobe32(1 << 20)};
  av.key.dc_key = htobe64(key);
  std::ranges::copy(Rig::Address().bytes, av.rgid);
  return Raw(av);
}

// The segments of a UMR.
std::string KeyUpdate(uint64_t mask, uint32_t key, uint64_t length, const std::string& layout,
                      const std::string& signatures = "") {
  constexpr uint64_t kUsualMask =
      MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE |
      MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE |
      MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE | MLX5_WQE_UMR_CTRL_MKEY_MASK_BSF_ENABLE;
  const std::string entries = Padded(layout, 64);
  mlx5_wqe_umr_ctrl_seg control{.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE,
                                .klm_octowords = htobe16(entries.size() / 16),
                                .mkey_mask = htobe64(kUsualMask | mask)};
  control.bsf_octowords = htobe16(signatures.size() / 16);
  const mlx5_wqe_mkey_context_seg context{
      .free = static_cast<uint8_t>(layout.empty() ? MLX5_WQE_MKEY_CONTEXT_FREE : 0),
      .access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE |
                      MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE,
      .qpn_mkey = htobe32(key & 0xff),
      .flags_pd = htobe32(signatures.empty() ? 0 : 1 << 30),
      .len = htobe64(length)};
  return Raw(control) + Raw(context) + entries + signatures;
}

// Blocks of 512 bytes, with T10-DIF on the wire or a CRC32C in memory.
std::string Signatures(bool t10) {
  const std::string tags = Big(1 << 15, 2) + Big(7, 2) + Big(9, 4) + Padded({1}, 8);
  return Big(t10 ? 0x80'00'01'00 : 0x80'00'00'01, 4) + Zeros(8) + Big(0x42 << 24, 4) + Zeros(16) +
         tags + Zeros(16);
}

void AddMlx5KeySeeds(Seeds& seeds) {
  const std::string start = SetUp(QpType::kRc) + MellanoxReceive();
  const std::string list = Pointer(1032) + Pointer(1032, 20'000);
  const std::string pattern = Big(1032, 4) + Big(0x400, 4) + Big(2, 4) + Big(2, 4) + Big(8, 2) +
                              Big(8, 2) + Big(Rig::kKey, 4) + Big(9000, 8) + Big(2048, 2) +
                              Big(1024, 2) + Big(Rig::kKey, 4) + Big(0, 8);
  for (const std::string& layout : {list, pattern}) {
    for (const std::string& signatures : {std::string(), Signatures(true), Signatures(false)}) {
      Mlx5Queue post;
      const uint32_t length = signatures == Signatures(true) ? 1040 : 1024;
      std::string& seed = seeds.emplace_back(start);
      seed += post(MLX5_OPCODE_UMR, KeyUpdate(0, 0, 2064, layout, signatures), Rig::kIndirectKey);
      seed += post(MLX5_OPCODE_RDMA_WRITE, Remote(0, Rig::kIndirectKey) + Pointer(length));
      seed += post(MLX5_OPCODE_SEND, Pointer(length, 0, Rig::kIndirectKey));
    }
  }
  Mlx5Queue post;
  const uint32_t bound = Rig::kWindowKey + 1;
  std::string& seed = seeds.emplace_back(start);
  seed += post(MLX5_OPCODE_UMR,
               KeyUpdate(MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR, bound, 4096, Pointer(4096, 0)),
               Rig::kWindowKey);
  seed += post(MLX5_OPCODE_RDMA_WRITE, Remote(8, bound) + Pointer(100));
  seed += post(MLX5_OPCODE_UMR, KeyUpdate(MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN, bound, 0, ""), bound);
}

std::string Mlx4Send(uint32_t opcode, const std::string& segments, uint32_t flags = 0) {
  return Step(Act::kSend, Big(opcode, 4) + Big(1 + segments.size() / 16, 4) +
                              Big(flags | MLX4_WQE_CTRL_CQ_UPDATE, 4) + Zeros(4) + segments);
}

}  // namespace

std::string MellanoxReceive(bool shared, uint32_t length) {
  return Step(Act::kReceive, (shared ? Padded(Big(1, 4), 16) : "") + Pointer(length, 0) +
                                 Pointer(0, 0, MLX5_INVALID_LKEY));
}

Seeds Mlx5Seeds() {
  Seeds seeds;
  for (const auto& [opcode, segments] : ConnectedRequests()) {
    seeds.push_back(SetUp(QpType::kRc, Setup::kScatters) + MellanoxReceive() +
                    Mlx5Queue()(opcode, segments));
  }
  const auto add = [&](QpType type, int options, uint32_t opcode, const std::string& segments) {
    const bool shared = PeerTypeOf(type) != type || (options & Setup::kSharedReceives) != 0;
    Mlx5Queue post;
    std::string& seed = seeds.emplace_back(SetUp(type, options));
    for (int round = 0; round < 2; ++round)
      seed += MellanoxReceive(shared) + post(opcode, segments);
  };
  const std::string data = Pointer(900);
  add(QpType::kRc, Setup::kSharedReceives | Setup::kCompresses, MLX5_OPCODE_SEND, data);
  add(QpType::kUc, 0, MLX5_OPCODE_SEND, Pointer(3000));
  add(QpType::kUd, 0, MLX5_OPCODE_SEND,
      Mlx5Address(uint64_t{Rig::kQkey} << 32, Rig::kSender) + data);
  add(QpType::kDci, 0, MLX5_OPCODE_SEND, Mlx5Address(0, Rig::kSender + 1) + data);
  add(QpType::kXrcSend, 0, MLX5_OPCODE_SEND, Padded(Big(1, 4), 16) + data);
  const std::string headers = SampleFrames().front().substr(0, kTcpHeaderBytes);
  const std::string ethernet =
      Padded(Zeros(4) + Big(0xc0'00'0400, 4) + Zeros(4) + Big(headers.size(), 2) + headers, 16);
  add(QpType::kRawPacket, 0, MLX5_OPCODE_SEND, ethernet + data);
  add(QpType::kRawPacket, 0, MLX5_OPCODE_TSO, ethernet + data);
  add(QpType::kRawPacket, 0, /*opcode=*/0x29, Zeros(16) + data);

  Mlx5Queue post;
  std::string& waits = seeds.emplace_back(SetUp(QpType::kRc, Setup::kManaged) + MellanoxReceive());
  waits += post(/*opcode=*/0x16, Zeros(8) + Big(1, 4) + Big(Rig::kSender, 4));
  waits += post(MLX5_OPCODE_SEND, data);
  waits += post(/*opcode=*/0x0f, Zeros(8) + Big(0, 4) + Big(1, 4));
  AddMlx5KeySeeds(seeds);
  return seeds;
}

Seeds Mlx4Seeds() {
  Seeds seeds;
  const std::string start = SetUp(QpType::kRc) + MellanoxReceive();
  for (const auto& [opcode, segments] : ConnectedRequests()) {
    seeds.push_back(start + Mlx4Send(opcode, segments));
  }
  const mlx4_wqe_bind_seg bind{.flags1 = htobe32(MLX4_WQE_MW_REMOTE_WRITE),
                               .new_rkey = htobe32(Rig::kWindowKey + 1),
                               .lkey = htobe32(Rig::kKey),
                               .length = htobe64(4096)};
  seeds.push_back(
      start + Mlx4Send(MLX4_OPCODE_BIND_MW, Raw(bind)) +
      Mlx4Send(MLX4_OPCODE_LOCAL_INVAL, Raw(mlx4_wqe_local_inval_seg{.mem_key = bind.new_rkey})));
  mlx4_wqe_datagram_seg datagram{.av = {.g_slid = 0x80, .gid_index = 1},
                                 .dqpn = htobe32(Rig::kSender),
                                 .qkey = htobe32(Rig::kQkey)};
  std::ranges::copy(Rig::Address().bytes, datagram.av.dgid);
  seeds.push_back(SetUp(QpType::kUd, Setup::kSharedReceives) + MellanoxReceive(true) +
                  Mlx4Send(MLX4_OPCODE_SEND, Raw(datagram) + Pointer(900)));
  seeds.push_back(SetUp(QpType::kXrcSend) + MellanoxReceive(true) +
                  Mlx4Send(MLX4_OPCODE_SEND, Pointer(900), /*flags=*/1 << 8));
  const std::string headers = SampleFrames().front().substr(0, kTcpHeaderBytes);
  seeds.push_back(
      SetUp(QpType::kRawPacket) + MellanoxReceive() + MellanoxReceive() +
      Mlx4Send(MLX4_OPCODE_LSO,
               Padded(Big(500 << 16 | headers.size(), 4) + headers, 16) + Pointer(900)));
  return seeds;
}

}  // namespace vrnic::daemon::fuzz
