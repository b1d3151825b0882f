// MPA's framing of DDP segments in a byte stream (RFC 5044, 4): a length, padding, a CRC and,
// if the receiver has asked for them, a marker every 512 bytes.
#pragma once

#include <sys/uio.h>

#include <memory>
#include <optional>
#include <vector>

#include "daemon/wire/iwarp_segment.h"

namespace vrnic::daemon {

// Of one direction.
struct Framing {
  bool crc = false;
  bool markers = false;
};

// The most payload with which an FPDU still fits in a TCP segment of `mss` bytes.
uint32_t PayloadPerFpdu(uint32_t mss, Framing framing);

// Queues the bytes to send.
class FpduWriter {
 public:
  explicit FpduWriter(Framing framing) : framing_(framing) {}

  // Bytes from before the first FPDU.
  void AddUnframed(std::string_view bytes);
  // One DDP segment. With `may_refer` its payload stays valid until the next call of Consume.
  void Add(const Segment& segment, bool may_refer);

  size_t size() const { return size_; }
  // Lists the queued bytes, or as many of them as one system call takes.
  void Gather(std::vector<iovec>& vectors) const;
  // Drops the first `bytes`, and copies what is left of any payload that it refers to.
  void Consume(size_t bytes);

 private:
  struct Run {
    const std::byte* referred;  // Null for the next bytes of `own_`.
    size_t length;
  };

  void Copy(std::span<const std::byte> bytes);
  void CopyBetweenMarkers(std::span<const std::byte> bytes);
  void MarkIfDue();

  Framing framing_;
  std::vector<Run> runs_;
  std::vector<std::byte> own_;
  size_t own_begin_ = 0;
  size_t size_ = 0;
  uint64_t position_ = 0;    // In the stream, from the first FPDU.
  uint64_t fpdu_start_ = 0;  // Of the latest length field.
};

// Takes a stream in pieces of any size, and gives the ULPDUs that are whole and checked.
class FpduReader {
 public:
  explicit FpduReader(Framing framing) : framing_(framing) {}

  // Where the next bytes go; never empty once Next has found nothing. It ends the life of the
  // ULPDUs given so far.
  std::span<std::byte> Room();
  void Add(size_t bytes);

  // Nothing until another FPDU is whole. A fault loses the framing, so no call may follow it.
  std::optional<Fault> Next(Payload& ulpdu);
  bool within_fpdu() const { return begin_ != end_; }

 private:
  // How many bytes of the stream hold the next `bytes` of FPDUs.
  size_t WithMarkers(size_t bytes) const;
  Fault RemoveMarkers(std::span<std::byte> fpdu) const;

  Framing framing_;
  std::shared_ptr<const void> owner_;
  std::span<std::byte> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool filled_ = false;    // The latest bytes took all the room.
  uint64_t position_ = 0;  // In the stream, of `begin_`.
};

}  // namespace vrnic::daemon
