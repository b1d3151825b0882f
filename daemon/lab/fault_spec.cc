#include "daemon/lab/fault_spec.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "proto/ipc/quantity.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kLongestFaultSpec = 500;
constexpr absl::Duration kLongestHold = absl::Minutes(1);
constexpr absl::Duration kLongestOutage = absl::Hours(24);

// One key and its value.
struct Setting {
  std::string key;
  std::string value;
};

// The row whose word is `word`, in any letter case and with or without libibverbs' `prefix`.
template <typename Rows, typename Row = std::ranges::range_value_t<Rows>>
absl::StatusOr<const Row*> FindFaultWord(const Rows& rows, const std::string& what,
                                         const std::string& word, const std::string& prefix = "") {
  std::vector<std::string> choices;
  for (const Row& row : rows) {
    const std::string choice(row.word);
    if (absl::EqualsIgnoreCase(word, choice) || absl::EqualsIgnoreCase(word, prefix + choice)) {
      return &row;
    }
    if (choices.empty() || choices.back() != choice) choices.push_back(choice);
  }
  return Error(EINVAL, "unknown %s '%s'; the choices are %s", what, word,
               absl::StrJoin(choices, ", "));
}

absl::StatusOr<uint64_t> WholeNumberOf(const Setting& setting, uint64_t least = 0,
                                       uint64_t most = UINT64_MAX) {
  const std::optional<uint64_t> number = ParseQuantity(setting.value);
  if (number && *number >= least && *number <= most) return *number;
  return Error(EINVAL, "%s must be a whole number from %d%s, not '%s'", setting.key, least,
               most == UINT64_MAX ? "" : absl::StrFormat(" to %d", most), setting.value);
}

absl::Status SetTime(Duration& field, const Setting& setting, absl::Duration least,
                     absl::Duration most) {
  absl::Duration time;
  if (!absl::ParseDuration(absl::AsciiStrToLower(setting.value), &time) || time < least ||
      time > most) {
    return Error(EINVAL, "%s must be a time from %s to %s, in us, ms, s, m or h; not '%s'",
                 setting.key, absl::FormatDuration(least), absl::FormatDuration(most),
                 setting.value);
  }
  field = absl::ToChronoNanoseconds(time);
  return absl::OkStatus();
}

absl::Status SetUnicast(std::optional<Gid>& field, const Setting& setting) {
  field = Gid::Parse(setting.value);
  if (field && !field->IsMulticast() && field != Gid()) return absl::OkStatus();
  return Error(EINVAL, "%s must be a unicast IPv4 or IPv6 address, not '%s'", setting.key,
               setting.value);
}

// The number before `unit`, if the text ends with that.
std::optional<double> NumberBefore(const std::string& text, const std::string& unit) {
  double number = 0;
  if (!absl::EndsWithIgnoreCase(text, unit) ||
      !absl::SimpleAtod(text.substr(0, text.size() - unit.size()), &number) ||
      !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

std::optional<double> SpeedOf(const std::string& text) {
  constexpr std::pair<const char*, double> kUnits[] = {{"kbit", 1e3}, {"mbit", 1e6}, {"gbit", 1e9}};
  for (const auto& [unit, bits] : kUnits) {
    if (const std::optional<double> number = NumberBefore(text, unit)) return *number * bits;
  }
  return std::nullopt;
}

absl::Status SetSpeed(FaultSpec& spec, const Setting& setting) {
  spec.bits_per_second = *SpeedOf(setting.value);
  if (spec.bits_per_second >= 1e3) return absl::OkStatus();
  return Error(EINVAL, "rate must be at least 1kbit, not '%s'", setting.value);
}

absl::Status SetProbability(FaultSpec& spec, const Setting& setting) {
  const std::optional<double> percent = NumberBefore(setting.value, "%");
  spec.rate = percent ? *percent / 100 : NumberBefore(setting.value, "").value_or(-1);
  if (spec.rate >= 0 && spec.rate <= 1) return absl::OkStatus();
  return Error(EINVAL, "rate must be %sa probability, such as 0.05 or 5%%; not '%s'",
               spec.kind() == FaultKind::kThrottle ? "a speed in kbit, mbit or gbit, or " : "",
               setting.value);
}

absl::Status SetOpcodes(FaultSpec& spec, const Setting& setting) {
  const auto& words = spec.family() == FaultFamily::kPacket ? kPacketOpcodeWords : kWorkOpcodeWords;
  for (const absl::string_view word : absl::StrSplit(setting.value, '+')) {
    VRNIC_ASSIGN_OR_RETURN(const auto* row,
                           FindFaultWord(words, "opcode", std::string(word), "rdma_"));
    spec.opcodes |= 1U << static_cast<int>(row->meaning);
  }
  return absl::OkStatus();
}

absl::Status SetDirection(FaultSpec& spec, const Setting& setting) {
  static constexpr FaultWord<std::pair<bool, bool>> kDirections[] = {
      {"out", {true, false}}, {"in", {false, true}}, {"both", {true, true}}};
  VRNIC_ASSIGN_OR_RETURN(const auto* row, FindFaultWord(kDirections, "direction", setting.value));
  std::tie(spec.outbound, spec.inbound) = row->meaning;
  return absl::OkStatus();
}

absl::Status SetErrno(FaultSpec& spec, const Setting& setting) {
  // ENOTSUP is the one alias that RDMA programs use.
  const std::string wanted = absl::EqualsIgnoreCase(setting.value, "ENOTSUP")
                                 ? "EOPNOTSUPP"
                                 : absl::AsciiStrToUpper(setting.value);
  for (spec.error = 1; spec.error <= EHWPOISON; ++spec.error) {
    const char* name = strerrorname_np(spec.error);
    if (name != nullptr && (wanted == name || wanted == std::to_string(spec.error))) {
      return absl::OkStatus();
    }
  }
  return Error(EINVAL, "unknown errno '%s'; the choices are those of errno(3), such as ENOMEM",
               setting.value);
}

absl::Status SetSelector(FaultSpec& spec, const Setting& setting) {
  const auto& [key, value] = setting;
  if (key == "opcode") return SetOpcodes(spec, setting);
  if (key == "direction") return SetDirection(spec, setting);
  if (key == "peer") return SetUnicast(spec.peer, setting);
  if (key == "device") {
    spec.device = value;
  } else if (key == "client") {
    spec.client = value;
  } else if (key == "port") {
    VRNIC_ASSIGN_OR_RETURN(spec.port, WholeNumberOf(setting, 1, UINT8_MAX));
  } else {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t number, WholeNumberOf(setting, 1, kMask24));
    spec.qp = Qpn{number};
  }
  return absl::OkStatus();
}

absl::Status SetTrigger(FaultSpec& spec, const Setting& setting) {
  if (setting.key == "rate") return SetProbability(spec, setting);
  if (setting.key == "for") {
    return SetTime(spec.lasts.emplace(), setting, absl::Microseconds(1), kLongestOutage);
  }
  if (setting.key == "after") {
    VRNIC_ASSIGN_OR_RETURN(spec.after, WholeNumberOf(setting));
  } else if (setting.key == "count") {
    VRNIC_ASSIGN_OR_RETURN(spec.count, WholeNumberOf(setting, 1));
  } else {
    VRNIC_ASSIGN_OR_RETURN(spec.seed, WholeNumberOf(setting));
  }
  return absl::OkStatus();
}

absl::Status SetEffect(FaultSpec& spec, const Setting& setting) {
  const auto& [key, value] = setting;
  if (key == "time") return SetTime(spec.time, setting, absl::ZeroDuration(), kLongestHold);
  if (key == "jitter") return SetTime(spec.jitter, setting, absl::ZeroDuration(), kLongestHold);
  if (key == "down") return SetTime(spec.down, setting, absl::Milliseconds(1), kLongestOutage);
  if (key == "up") return SetTime(spec.up, setting, absl::Milliseconds(1), kLongestOutage);
  if (key == "address") return SetUnicast(spec.address, setting);
  if (key == "to") return SetUnicast(spec.new_address, setting);
  if (key == "errno") return SetErrno(spec, setting);
  if (key == "name") {
    VRNIC_ASSIGN_OR_RETURN(const auto* row, FindFaultWord(kVerbWords, "verb", value, "ibv_"));
    spec.verb = row->word;
  } else if (key == "status") {
    VRNIC_ASSIGN_OR_RETURN(const auto* row,
                           FindFaultWord(kErrorStatusWords, key, value, "IBV_WC_"));
    spec.status = row->meaning;
  } else {
    VRNIC_ASSIGN_OR_RETURN(const auto* row, FindFaultWord(kEventWords, key, value, "IBV_EVENT_"));
    spec.event = row->meaning;
  }
  return absl::OkStatus();
}

std::string SelectorKeysOf(FaultFamily family) {
  if (family == FaultFamily::kVerb) return "device client qp";
  const std::string keys = "device port client qp opcode";
  return family == FaultFamily::kPacket ? keys + " peer direction" : keys;
}

absl::Status ApplySetting(FaultSpec& spec, const Setting& setting) {
  const std::pair<std::string, absl::Status (*)(FaultSpec&, const Setting&)> groups[] = {
      {std::string(spec.rule->keys), SetEffect},
      {SelectorKeysOf(spec.family()), SetSelector},
      {"after count rate seed for", SetTrigger}};
  std::vector<std::string> choices;
  for (const auto& [keys, set] : groups) {
    for (const absl::string_view key : absl::StrSplit(keys, ' ', absl::SkipEmpty())) {
      choices.emplace_back(key);
      if (key != setting.key) continue;
      if (setting.value.empty()) return Error(EINVAL, "%s needs a value: %s=...", key, key);
      return set(spec, setting);
    }
  }
  return Error(EINVAL, "%s has no key '%s'; its keys are %s", std::string(spec.rule->word),
               setting.key, absl::StrJoin(choices, ", "));
}

FaultSpec DefaultsOf(const FaultKindRule& rule) {
  FaultSpec spec{.rule = &rule, .inbound = rule.kind == FaultKind::kPartition};
  if (rule.kind == FaultKind::kReorder) spec.time = std::chrono::milliseconds(1);
  if (rule.kind == FaultKind::kPortFlap) {
    spec.down = spec.up = std::chrono::milliseconds(100);
  } else if (rule.family >= FaultFamily::kContext) {
    spec.count = 1;
  }
  return spec;
}

absl::Status CheckWhole(const FaultSpec& spec) {
  if (spec.kind() == FaultKind::kThrottle && spec.bits_per_second == 0) {
    return Error(EINVAL, "throttle needs a speed in kbit, mbit or gbit, such as rate=10gbit");
  }
  if (spec.jitter > spec.time) return Error(EINVAL, "jitter must not be longer than time");
  if (spec.verb.starts_with("rdma_") && !spec.device.empty()) {
    return Error(EINVAL, "%s is not called on a device; choose by client", std::string(spec.verb));
  }
  if (!spec.verb.empty() && spec.qp && !VerbTakesQp(spec.verb)) {
    return Error(EINVAL, "%s is not called on a QP; choose by client", std::string(spec.verb));
  }
  return absl::OkStatus();
}

std::pair<std::string, std::string> TrimmedHalves(absl::string_view text, char separator) {
  std::pair<std::string, std::string> halves = absl::StrSplit(text, absl::MaxSplits(separator, 1));
  absl::StripAsciiWhitespace(&halves.first);
  absl::StripAsciiWhitespace(&halves.second);
  return halves;
}

}  // namespace

absl::StatusOr<FaultSpec> FaultSpec::Parse(const std::string& text) {
  if (text.size() > kLongestFaultSpec || !std::ranges::all_of(text, absl::ascii_isprint)) {
    return Error(EINVAL, "a SPEC is one line of at most %d ASCII characters", kLongestFaultSpec);
  }
  const auto [kind, options] = TrimmedHalves(text, ':');
  VRNIC_ASSIGN_OR_RETURN(const FaultKindRule* rule, FindFaultWord(kFaultKinds, "fault", kind));
  FaultSpec spec = DefaultsOf(*rule);
  spec.text = std::string(absl::StripAsciiWhitespace(text));

  std::set<std::string> given;
  for (const absl::string_view option : absl::StrSplit(options, ',', absl::SkipWhitespace())) {
    const auto [key, value] = TrimmedHalves(option, '=');
    const Setting setting{absl::AsciiStrToLower(key), value};
    // A throttle may have a speed and a probability, and the unit tells which a rate is.
    const bool speed =
        rule->kind == FaultKind::kThrottle && setting.key == "rate" && SpeedOf(value);
    VRNIC_RETURN_IF_ERROR(speed ? SetSpeed(spec, setting) : ApplySetting(spec, setting));
    if (!given.insert(speed ? "the speed" : setting.key).second) {
      return Error(EINVAL, "%s is given twice", setting.key);
    }
  }
  if (const std::string needed(rule->needs); !needed.empty() && !given.contains(needed)) {
    return Error(EINVAL, "%s needs %s=...", std::string(rule->word), needed);
  }
  VRNIC_RETURN_IF_ERROR(CheckWhole(spec));
  return spec;
}

}  // namespace vrnic::daemon
