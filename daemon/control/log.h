// The daemon's log, on standard error. Lines that are logged through spdlog have no fields.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <variant>

namespace vrnic::daemon {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

struct LogSettings {
  LogLevel level = LogLevel::kInfo;
  bool json = false;
};

struct LogField {
  const char* key;
  std::variant<uint64_t, std::string> value;
};

void StartLogging(const LogSettings& settings);
// From any thread, once it has started.
void AdjustLogging(const LogSettings& settings);
// Writes what still waits.
void StopLogging();

// `event` and the keys are for programs, and docs/configuration.md lists them.
void LogEvent(LogLevel level, const char* event, const std::string& message,
              std::initializer_list<LogField> fields = {});

}  // namespace vrnic::daemon
