#include "daemon/control/log.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace vrnic::daemon {
namespace {

// Its lines come ready-made, from after the level.
constexpr char kEventLogger[] = "event";

std::atomic<bool> logs_json = false;

spdlog::level::level_enum SpdlogLevel(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

// Clients and callers choose some of the text, which must not forge a line or drive a terminal.
std::string EscapeForLog(absl::string_view text, bool quote) {
  const bool is_utf8 =
      google::protobuf::internal::IsStructurallyValidUTF8(text.data(), text.size());
  std::string out;
  for (const char c : text) {
    if (absl::ascii_iscntrl(c) || (!is_utf8 && !absl::ascii_isascii(c))) {
      absl::StrAppendFormat(&out, "\\u%04x", static_cast<uint8_t>(c));
      continue;
    }
    if (quote && (c == '"' || c == '\\')) out += '\\';
    out += c;
  }
  return quote ? absl::StrCat("\"", out, "\"") : out;
}

// What follows a line's level. In JSON it starts with a comma, and otherwise with a colon.
std::string LogLineEnd(absl::string_view message, const char* event,
                       std::initializer_list<LogField> fields) {
  const bool json = logs_json;
  std::string line = absl::StrCat(json ? ",\"message\":" : ": ", EscapeForLog(message, json));
  const auto add = [&](const char* key, const std::string& value) {
    line += json ? absl::StrCat(",\"", key, "\":", value) : absl::StrCat(" ", key, "=", value);
  };
  if (event != nullptr) add("event", EscapeForLog(event, json));
  for (const auto& [key, value] : fields) {
    const std::string* text = std::get_if<std::string>(&value);
    add(key, text != nullptr ? EscapeForLog(*text, true) : absl::StrCat(std::get<uint64_t>(value)));
  }
  return json ? line + "}" : line;
}

class LineFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const std::string payload(entry.payload.data(), entry.payload.size());
    const std::string end =
        entry.logger_name == kEventLogger ? payload : LogLineEnd(payload, nullptr, {});
    const char* level = spdlog::level::to_string_view(entry.level).data();
    const absl::Time time = absl::FromChrono(entry.time);
    const std::string line =
        end.starts_with(',') ? absl::StrCat(absl::FormatTime(R"({"time":"%Y-%m-%dT%H:%M:%E3SZ")",
                                                             time, absl::UTCTimeZone()),
                                            R"(,"level":")", level, "\"", end, "\n")
                             : absl::StrCat(absl::FormatTime("%Y-%m-%d %H:%M:%E3S", time, zone_),
                                            " vrnicd ", level, end, "\n");
    out.append(line.data(), line.data() + line.size());
  }

  std::unique_ptr<formatter> clone() const override { return std::make_unique<LineFormatter>(); }

 private:
  const absl::TimeZone zone_ = absl::LocalTimeZone();
};

}  // namespace

// Workers log too, so a full pipe on stderr loses lines and never blocks.
void StartLogging(const LogSettings& settings) {
  spdlog::init_thread_pool(/*q_size=*/512, /*thread_count=*/1);
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("vrnicd"));
  spdlog::register_logger(spdlog::default_logger()->clone(kEventLogger));
  spdlog::set_formatter(std::make_unique<LineFormatter>());
  AdjustLogging(settings);
  gpr_set_log_function([](gpr_log_func_args* line) {
    LogEvent(line->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kDebug,
             "grpc", line->message);
  });
}

void AdjustLogging(const LogSettings& settings) {
  logs_json = settings.json;
  spdlog::set_level(SpdlogLevel(settings.level));
}

void StopLogging() {
  gpr_set_log_function(nullptr);
  spdlog::shutdown();
}

void LogEvent(LogLevel level, const char* event, const std::string& message,
              std::initializer_list<LogField> fields) {
  const std::shared_ptr<spdlog::logger> logger = spdlog::get(kEventLogger);
  if (logger == nullptr || !logger->should_log(SpdlogLevel(level))) return;
  logger->log(SpdlogLevel(level), spdlog::string_view_t(LogLineEnd(message, event, fields)));
}

}  // namespace vrnic::daemon
