#include "daemon/formats/mlx5/key_update.h"

#include <bit>

#include "daemon/formats/mlx5/rings.h"

namespace vrnic::daemon::mlx5 {
namespace {

constexpr size_t kOctoword = 16;

// A byte stream format: how a key's blocks are signed. No installed header has it.
struct StreamFormat {
  struct T10 {
    __be16 flags;
    __be16 application_tag;
    __be32 reference_tag;
    uint8_t guard;
    uint8_t seed_flags;
    uint8_t reserved[3];
    uint8_t tag_flags;
    __be16 application_mask;
  };

  uint8_t flags;
  uint8_t check_mask;
  uint8_t wire_block;  // Or the copy mask, if the wire's blocks are as those in memory.
  uint8_t memory_block;
  __be32 data_bytes;
  __be32 wire_crc;
  __be32 memory_crc;
  uint8_t transaction[16];
  T10 wire;
  T10 memory;
};
static_assert(sizeof(StreamFormat) == 64);

struct SignatureCqe {
  uint8_t reserved[16];
  __be32 expected_high;
  __be32 actual_high;
  __be32 expected_low;
  __be32 actual_low;
  __be16 syndrome;
  uint8_t of_transaction;
  uint8_t in_memory;
  __be32 key;
  __be64 position;
  uint8_t unused[8];
  __be32 qp;
  uint8_t counter_and_signature[3];
  uint8_t op_own;
};

struct AccessBit {
  Access access;
  uint8_t flag;
  uint32_t mask;
};

constexpr AccessBit kAccessBits[] = {
    {Access::kLocalWrite, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE,
     MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE},
    {Access::kRemoteRead, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ,
     MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ},
    {Access::kRemoteWrite, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE,
     MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE},
    {Access::kRemoteAtomic, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC,
     MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC},
};

Access AccessOf(const mlx5_wqe_mkey_context_seg& context) {
  Access access{};
  for (const AccessBit& bit : kAccessBits) {
    if ((context.access_flags & bit.flag) != 0) access = access | bit.access;
  }
  return access;
}

// A pattern starts with a header, which has this where an entry of a list has its key.
std::optional<KeyLayout> DecodeLayout(DescriptorReader reader) {
  constexpr uint32_t kRepeatBlock = 0x400;
  KeyLayout layout;
  if (be32toh(reader.Peek<mlx5_wqe_umr_klm_seg>().mkey) == kRepeatBlock) {
    const auto header = reader.Take<mlx5_wqe_umr_repeat_block_seg>();
    layout.repeats = be32toh(header.repeat_count);
    uint64_t period = 0;
    for (uint32_t left = be16toh(header.num_ent); left != 0 && !reader.overran(); --left) {
      const auto entry = reader.Take<mlx5_wqe_umr_repeat_ent_seg>();
      layout.entries.push_back({be64toh(entry.va), be16toh(entry.byte_count),
                                Key{be32toh(entry.memkey)}, be16toh(entry.stride)});
      period += layout.entries.back().length;
    }
    if (reader.overran() || period != be32toh(header.byte_count)) return std::nullopt;
    return layout;
  }
  while (reader.remaining() != 0) {
    const auto entry = reader.Take<mlx5_wqe_umr_klm_seg>();
    if (entry.byte_count == 0) continue;  // Padding.
    layout.entries.push_back(
        {be64toh(entry.address), be32toh(entry.byte_count), Key{be32toh(entry.mkey)}});
  }
  return layout;
}

std::optional<SignatureDomain> DecodeDomain(uint8_t block, __be32 crc,
                                            const StreamFormat::T10& t10) {
  using Guard = SignatureDomain::Guard;
  using Escape = SignatureDomain::Escape;
  constexpr Coding<uint32_t> kBlockSizes[] = {{1, 512}, {2, 520}, {3, 4096}, {4, 4160}};
  constexpr Coding<Guard> kT10Guards[] = {{1, Guard::kT10Crc}, {2, Guard::kT10Checksum}};
  // With the bit that says that the format repeats.
  constexpr Coding<Guard> kCrcGuards[] = {{0x22, Guard::kCrc32}, {0x42, Guard::kCrc32c}};
  constexpr uint16_t kT10Valid = 1 << 15;
  constexpr uint8_t kT10Seeded = 1 << 3;
  constexpr uint8_t kCountsBlocks = 1 << 6;
  constexpr uint8_t kCrcUnseeded = 1;

  if (block == 0) return SignatureDomain{};
  const bool is_t10 = (be16toh(t10.flags) & kT10Valid) != 0;
  const uint32_t selector = be32toh(crc) >> 24;
  const std::optional<uint32_t> bytes = MeaningOf(kBlockSizes, block);
  const std::optional<Guard> guard =
      is_t10 ? MeaningOf(kT10Guards, t10.guard) : MeaningOf(kCrcGuards, selector & ~kCrcUnseeded);
  if (!bytes || !guard) return std::nullopt;
  if (!is_t10) return SignatureDomain{*guard, (selector & kCrcUnseeded) == 0, *bytes};
  return SignatureDomain{.guard = *guard,
                         .seeded = (t10.seed_flags & kT10Seeded) != 0,
                         .block_bytes = *bytes,
                         .application_tag = be16toh(t10.application_tag),
                         .reference_tag = be32toh(t10.reference_tag),
                         .counts_blocks = (t10.tag_flags & kCountsBlocks) != 0,
                         .escape = (t10.tag_flags & 2) != 0   ? Escape::kBothTags
                                   : (t10.tag_flags & 1) != 0 ? Escape::kApplicationTag
                                                              : Escape::kNever};
}

std::optional<BlockSignatures> DecodeSignatures(const StreamFormat& format) {
  constexpr uint8_t kWithInlineTags = 2 << 6;
  constexpr uint8_t kSameBlocks = 1 << 4;
  const bool same = (format.flags & kSameBlocks) != 0;
  const auto memory = DecodeDomain(format.memory_block, format.memory_crc, format.memory);
  const auto wire =
      DecodeDomain(same ? format.memory_block : format.wire_block, format.wire_crc, format.wire);
  if ((format.flags & ~kSameBlocks) != kWithInlineTags || !memory || !wire) return std::nullopt;
  return BlockSignatures{*memory, *wire, format.check_mask, same ? format.wire_block : uint8_t{0}};
}

}  // namespace

Fault DecodeKeyUpdate(DescriptorReader& reader, WorkRequest& request) {
  const auto control = reader.Take<mlx5_wqe_umr_ctrl_seg>();
  const auto context = reader.Take<mlx5_wqe_mkey_context_seg>();
  if ((control.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE) == 0) return Fault::kUnsupportedOpcode;
  const uint64_t mask = be64toh(control.mkey_mask);
  const auto tag = static_cast<uint8_t>(be32toh(context.qpn_mkey));
  request.opcode = Opcode::kBindWindow;
  request.binding = {.window = MakeKey(IndexOf(request.invalidate), tag)};
  if ((context.free & MLX5_WQE_MKEY_CONTEXT_FREE) != 0) {
    // Only a type 2 window has a QP to clear. Freeing one of type 1 is a bind of no bytes.
    if ((mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN) != 0) request.opcode = Opcode::kLocalInvalidate;
    return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
  }
  const auto target = reader.Peek<mlx5_wqe_umr_klm_seg>();
  const bool zero_based = context.start_addr != target.address;
  if ((mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR) == 0 || target.byte_count == 0 ||
      (zero_based && context.start_addr != 0) ||
      be64toh(context.len) != be32toh(target.byte_count)) {
    request.opcode = Opcode::kConfigureKey;
  } else {
    constexpr Access kRemote = Access::kRemoteRead | Access::kRemoteWrite | Access::kRemoteAtomic;
    request.binding.access =
        (AccessOf(context) & kRemote) | (zero_based ? Access::kZeroBased : Access{});
    request.binding.range = {be64toh(target.address), be32toh(target.byte_count),
                             Key{be32toh(target.mkey)}};
  }
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

Fault SendQueueRing::DecodeConfiguration(const WorkRequest& request, KeyConfiguration& to) const {
  constexpr uint32_t kSigns = 1 << 30;
  const size_t bytes =
      (be32toh(DescriptorReader(request.descriptor).Peek<mlx5_wqe_ctrl_seg>().qpn_ds) & 0xff) *
      kOctoword;
  const std::span<const std::byte> descriptor =
      std::span(request.descriptor).first(std::min(bytes, request.descriptor.size()));
  DescriptorReader reader(descriptor);
  reader.Skip(sizeof(mlx5_wqe_ctrl_seg));
  const auto control = reader.Take<mlx5_wqe_umr_ctrl_seg>();
  const auto context = reader.Take<mlx5_wqe_mkey_context_seg>();
  const auto changes = [mask = be64toh(control.mkey_mask)](uint64_t bit) {
    return (mask & bit) != 0;
  };

  to = {.key = request.invalidate,
        .must_be_invalid = (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE) != 0,
        .access = AccessOf(context)};
  for (const AccessBit& bit : kAccessBits) {
    if (changes(bit.mask)) to.changed_access = to.changed_access | bit.access;
  }
  if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)) to.tag = be32toh(context.qpn_mkey) & 0xff;
  if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE)) {
    to.valid = (context.free & MLX5_WQE_MKEY_CONTEXT_FREE) == 0;
  }
  if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR)) to.iova = be64toh(context.start_addr);
  if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN)) to.length = be64toh(context.len);
  if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_BSF_ENABLE)) {
    to.signs = (be32toh(context.flags_pd) & kSigns) != 0;
  }

  const size_t layout_bytes = be16toh(control.klm_octowords) * kOctoword;
  if (layout_bytes > reader.remaining()) return Fault::kMalformedDescriptor;
  if (layout_bytes != 0) {
    to.layout = DecodeLayout(DescriptorReader(descriptor.subspan(reader.offset(), layout_bytes)));
    if (!to.layout) return Fault::kConfigureLength;
    reader.Skip(layout_bytes);
  }
  if (control.bsf_octowords == 0) return Fault::kNone;
  // With this flag, the same field says that only a later part of the layout is replaced.
  if ((control.flags & MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET) != 0) {
    return Fault::kUnsupportedOpcode;
  }
  to.signatures = DecodeSignatures(reader.Take<StreamFormat>());
  if (reader.overran()) return Fault::kMalformedDescriptor;
  return to.signatures ? Fault::kNone : Fault::kConfigureSignatures;
}

mlx5_cqe64 SignatureErrorCqe(const SignatureError& error, Qpn qp) {
  constexpr uint16_t kGuardSyndrome = 1 << 13;  // The tags have the next two bits down.
  const SignatureCqe cqe{.expected_high = htobe32(error.expected >> 32),
                         .actual_high = htobe32(error.actual >> 32),
                         .expected_low = htobe32(error.expected),
                         .actual_low = htobe32(error.actual),
                         .syndrome = htobe16(kGuardSyndrome >> static_cast<int>(error.part)),
                         .in_memory = error.in_memory,
                         .key = htobe32(error.key),
                         .position = htobe64(error.position),
                         .qp = htobe32(static_cast<uint32_t>(qp)),
                         .op_own = MLX5_CQE_SIG_ERR << 4};
  return std::bit_cast<mlx5_cqe64>(cqe);
}

}  // namespace vrnic::daemon::mlx5
