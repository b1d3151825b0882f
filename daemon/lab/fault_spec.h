// A fault as the user asks for it: `KIND[:key=value,...]`. docs/faults.md is its manual.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/lab/fault_words.h"
#include "daemon/verbs/address.h"
#include "daemon/verbs/numbers.h"
#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

struct FaultSpec {
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  // The error names the word at fault, and the choices.
  static absl::StatusOr<FaultSpec> Parse(const std::string& text);

  FaultKind kind() const { return rule->kind; }
  FaultFamily family() const { return rule->family; }
  bool Names(FaultOpcode opcode) const { return (opcodes >> static_cast<int>(opcode) & 1) != 0; }

  std::string text;
  const FaultKindRule* rule = nullptr;

  // What it may touch. Each that is empty or 0 lets anything through.
  std::string device;  // A name or an id.
  std::string client;  // A program's name, an id, or "all".
  uint32_t port = 0;
  std::optional<Qpn> qp;
  uint32_t opcodes = 0;  // A bit for each FaultOpcode.
  std::optional<Gid> peer;
  bool outbound = true;
  bool inbound = false;

  // When it fires.
  std::optional<uint64_t> after;
  uint64_t count = kUnlimited;
  double rate = 1;
  uint64_t seed = 0;
  std::optional<Duration> lasts;  // From its first hit.

  // What it then does. Each kind has a few of these.
  Duration time{};
  Duration jitter{};
  double bits_per_second = 0;
  std::string_view verb;
  int error = EIO;
  Status status{};
  EventType event{};
  Duration down{};
  Duration up{};
  std::optional<Gid> address;
  std::optional<Gid> new_address;
};

}  // namespace vrnic::daemon
