// CQE compression. A run of N like receives still takes N entries, but few are written: a title
// with all that they share, and arrays of eight mini-CQEs with the rest. The first array follows
// the title, and each other one lies where its own first receive would.
#pragma once

#include <infiniband/mlx5dv.h>

#include <array>

#include "daemon/verbs/rings.h"

namespace vrnic::daemon::mlx5 {

class Compressor {
 public:
  static constexpr uint32_t kLongestRun = 64;

  explicit Compressor(MiniCqe format) : format_(format) {}

  // Takes the CQE of the entry at `produced`, and holds it back if others may join it.
  void Write(const RingView& entries, uint32_t produced, const mlx5_cqe64& cqe);
  void Flush(const RingView& entries);

 private:
  struct Mini {
    std::array<uint8_t, 4> particulars;
    __be32 byte_count;
  };
  static constexpr uint32_t kMinisInEntry = sizeof(mlx5_cqe64) / sizeof(Mini);

  bool Continues(const mlx5_cqe64& cqe) const;
  Mini Shrink(const mlx5_cqe64& cqe) const;

  MiniCqe format_;
  uint32_t first_ = 0;  // The title's entry.
  uint32_t count_ = 0;
  mlx5_cqe64 title_;
  std::array<std::array<Mini, kMinisInEntry>, kLongestRun / kMinisInEntry> arrays_{};
};

}  // namespace vrnic::daemon::mlx5
