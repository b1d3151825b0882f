#include "daemon/wire/fpdu.h"

#include <endian.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "daemon/wire/big_endian.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kFpduLengthBytes = 2;
constexpr size_t kFpduCrcBytes = 4;
constexpr size_t kMarkerBytes = 4;
constexpr size_t kMarkerInterval = 512;

// A shorter payload costs less to copy than to list.
constexpr size_t kShortestReferred = 512;

// A reader's buffer starts small, since most connections are quiet.
constexpr size_t kSmallestReadBuffer = size_t{4} << 10;
constexpr size_t kLargestReadBuffer = size_t{256} << 10;

size_t FpduPadding(size_t ulpdu_bytes) { return -(kFpduLengthBytes + ulpdu_bytes) % 4; }

// As it lies in the stream.
uint32_t FpduCrc(std::span<std::byte> bytes) {
  return htole32(~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size()), UINT32_MAX));
}

}  // namespace

// RFC 5044, 4.5, which also keeps a ULPDU between 128 and 64768 bytes.
uint32_t PayloadPerFpdu(uint32_t mss, Framing framing) {
  const size_t markers = framing.markers ? (mss + kMarkerInterval - 1) / kMarkerInterval : 0;
  const size_t framed = kFpduLengthBytes + kFpduCrcBytes + markers * kMarkerBytes + mss % 4;
  const int64_t ulpdu = std::clamp<int64_t>(int64_t{mss} - framed, 130, 64766);
  return static_cast<uint32_t>(ulpdu - kUntaggedHeaderBytes);
}

void FpduWriter::AddUnframed(std::string_view bytes) {
  Copy(std::as_bytes(std::span(bytes)));
  position_ = 0;
}

void FpduWriter::Add(const Segment& segment, bool may_refer) {
  const size_t covered_from = own_.size();
  const size_t ulpdu_bytes = segment.header_bytes() + segment.bytes();
  std::array<std::byte, kFpduLengthBytes + kUntaggedHeaderBytes> header;
  BigEndianWriter(header.data()).Put<2>(ulpdu_bytes);
  EncodeHeader(segment, &header[kFpduLengthBytes]);

  // A marker between two FPDUs belongs to the second, and holds 0.
  fpdu_start_ = position_;
  MarkIfDue();
  fpdu_start_ = position_;
  CopyBetweenMarkers(std::span(header).first(kFpduLengthBytes + segment.header_bytes()));
  // A CRC is taken of a copy, since the program may write to its memory meanwhile.
  if (may_refer && !framing_.crc && !framing_.markers && segment.bytes() >= kShortestReferred) {
    runs_.push_back({segment.payload.bytes.data(), segment.bytes()});
    size_ += segment.bytes();
    position_ += segment.bytes();
  } else {
    CopyBetweenMarkers(segment.payload.bytes);
  }
  constexpr std::array<std::byte, 3> kZeros{};
  CopyBetweenMarkers(std::span(kZeros).first(FpduPadding(ulpdu_bytes)));
  MarkIfDue();
  const uint32_t crc =
      framing_.crc ? FpduCrc(std::span(own_).subspan(covered_from)) ^ uint32_t { segment.damaged }
                   : 0;
  Copy(std::as_bytes(std::span(&crc, 1)));
}

void FpduWriter::Copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (runs_.empty() || runs_.back().referred != nullptr) runs_.push_back({});
  runs_.back().length += bytes.size();
  own_.insert(own_.end(), bytes.begin(), bytes.end());
  size_ += bytes.size();
  position_ += bytes.size();
}

void FpduWriter::CopyBetweenMarkers(std::span<const std::byte> bytes) {
  if (!framing_.markers) return Copy(bytes);
  while (!bytes.empty()) {
    MarkIfDue();
    const size_t count = std::min(bytes.size(), kMarkerInterval - position_ % kMarkerInterval);
    Copy(bytes.first(count));
    bytes = bytes.subspan(count);
  }
}

void FpduWriter::MarkIfDue() {
  if (!framing_.markers || position_ % kMarkerInterval != 0) return;
  std::array<std::byte, kMarkerBytes> marker;
  BigEndianWriter(marker.data()).Put<4>(position_ - fpdu_start_);
  Copy(marker);
}

void FpduWriter::Gather(std::vector<iovec>& vectors) const {
  vectors.clear();
  const std::byte* own = own_.data() + own_begin_;
  for (const Run& run : runs_) {
    if (vectors.size() == IOV_MAX) return;
    const std::byte* start = run.referred != nullptr ? run.referred : own;
    vectors.push_back({const_cast<std::byte*>(start), run.length});
    if (run.referred == nullptr) own += run.length;
  }
}

void FpduWriter::Consume(size_t bytes) {
  size_ -= bytes;
  if (size_ == 0) {
    own_.clear();
    own_begin_ = 0;
  } else if (runs_.size() == 1) {
    own_begin_ += bytes;
  } else {
    std::vector<std::byte> rest;
    rest.reserve(size_);
    for (const Run& run : runs_) {
      const std::byte* start = run.referred != nullptr ? run.referred : &own_[own_begin_];
      if (run.referred == nullptr) own_begin_ += run.length;
      const size_t skipped = std::min(bytes, run.length);
      bytes -= skipped;
      rest.insert(rest.end(), start + skipped, start + run.length);
    }
    own_ = std::move(rest);
    own_begin_ = 0;
  }
  runs_.clear();
  if (size_ != 0) runs_.push_back({nullptr, size_});
}

std::span<std::byte> FpduReader::Room() {
  const std::span<std::byte> kept = buffer_.subspan(begin_, end_ - begin_);
  if (buffer_.empty() || (filled_ && buffer_.size() < kLargestReadBuffer)) {
    const size_t size = std::max(kSmallestReadBuffer, 4 * buffer_.size());
    const auto larger = std::make_shared<std::vector<std::byte>>(size);
    std::copy(kept.begin(), kept.end(), larger->begin());
    buffer_ = *larger;
    owner_ = larger;
  } else if (begin_ != 0) {
    memmove(buffer_.data(), kept.data(), kept.size());
  }
  filled_ = false;
  begin_ = 0;
  end_ = kept.size();
  return buffer_.subspan(end_);
}

void FpduReader::Add(size_t bytes) {
  end_ += bytes;
  filled_ = end_ == buffer_.size();
}

size_t FpduReader::WithMarkers(size_t bytes) const {
  const size_t unmarked = -position_ % kMarkerInterval;
  if (!framing_.markers || bytes <= unmarked) return bytes;
  constexpr size_t kBetween = kMarkerInterval - kMarkerBytes;
  return bytes + (bytes - unmarked + kBetween - 1) / kBetween * kMarkerBytes;
}

std::optional<Fault> FpduReader::Next(Payload& ulpdu) {
  const std::span<std::byte> held = buffer_.subspan(begin_, end_ - begin_);
  const size_t start = WithMarkers(kFpduLengthBytes) - kFpduLengthBytes;
  if (held.size() < start + kFpduLengthBytes) return std::nullopt;
  const size_t length = BigEndianReader(&held[start]).Take<2, uint16_t>();
  const size_t whole = WithMarkers(kFpduLengthBytes + length + FpduPadding(length) + kFpduCrcBytes);
  if (held.size() < whole) return std::nullopt;

  const std::span<std::byte> covered = held.first(whole - kFpduCrcBytes);
  if (framing_.crc) {
    const uint32_t crc = FpduCrc(covered);
    if (memcmp(&crc, &held[covered.size()], sizeof crc) != 0) return Fault::kBadCrc;
  }
  if (framing_.markers) {
    if (const Fault fault = RemoveMarkers(covered); fault != Fault::kNone) return fault;
  }
  begin_ += whole;
  position_ += whole;
  ulpdu = {.bytes = held.subspan(kFpduLengthBytes, length), .owner = &owner_};
  return Fault::kNone;
}

Fault FpduReader::RemoveMarkers(std::span<std::byte> fpdu) const {
  const size_t first = -position_ % kMarkerInterval;
  const size_t length_field = first == 0 ? kMarkerBytes : 0;
  size_t kept = first;
  for (size_t at = first; at < fpdu.size(); at += kMarkerInterval) {
    // The reserved half, and the lowest two bits, are not looked at.
    const size_t pointer = BigEndianReader(&fpdu[at]).Take<4>() & 0xfffc;
    if (pointer != (at == 0 ? 0 : at - length_field)) return Fault::kBadMarker;
    const size_t count = std::min(fpdu.size() - at, kMarkerInterval) - kMarkerBytes;
    memmove(fpdu.data() + kept, fpdu.data() + at + kMarkerBytes, count);
    kept += count;
  }
  return Fault::kNone;
}

}  // namespace vrnic::daemon
