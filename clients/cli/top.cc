#include "clients/cli/top.h"

#include <cmath>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "clients/cli/connection.h"
#include "clients/cli/rates.h"
#include "clients/cli/table.h"
#include "clients/cli/terminal.h"
#include "clients/cpp/admin.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

using std::chrono::steady_clock;

struct QpOrder {
  const char* name;
  std::vector<const char*> fields;  // The largest sum of these comes first.
};

const QpOrder kQpOrders[] = {
    {"bytes", {"/sent_bytes_per_second", "/received_bytes_per_second"}},
    {"messages", {"/messages_per_second"}},
    {"latency", {"/latency_p99_seconds"}},
    {"queue", {"/send_queue/occupancy"}},
    {"trouble", {"/retransmissions", "/rnr_naks", "/drops", "/failed_completions"}},
    {"number", {}},
};

struct TopOptions {
  v1::GetStatisticsRequest request;
  double interval_seconds = 1;
  uint32_t count = 0;
  size_t order = 0;
  bool json = false;
};

// clang-format off
constexpr Column kTopDeviceColumns[] = {
    {"ID", "/id"}, {"DEVICE", "/name"}, {"QPS", "/qp_count"}, {"TX_MB/S", "/tx"},
    {"RX_MB/S", "/rx"}, {"MSG/S", "/messages_per_second"}, {"P50_US", "/p50"}, {"P99_US", "/p99"},
    {"RESENT", "/retransmissions"}, {"RNR", "/rnr_naks"}, {"DROPS", "/drops"},
    {"FAILED", "/failed_completions"}};
constexpr Column kTopQpColumns[] = {
    {"DEVICE", "/device"}, {"QPN", "/number", true}, {"PROGRAM", "/program"}, {"STATE", "/state"},
    {"TX_MB/S", "/tx"}, {"RX_MB/S", "/rx"}, {"MSG/S", "/messages_per_second"}, {"P99_US", "/p99"},
    {"SEND_QUEUE", "/sends"}, {"RECEIVE_QUEUE", "/receives"}, {"RESENT", "/retransmissions"},
    {"RNR", "/rnr_naks"}, {"DROPS", "/drops"}, {"FAILED", "/failed_completions"}, {"TYPE", "/type"},
    {"PEER", "/peer"}};
// clang-format on

void SortQps(const QpOrder& order, Json& qps) {
  const auto weight = [&order](const Json& qp) {
    double sum = 0;
    for (const char* field : order.fields) {
      const Json& value = qp.at(Json::json_pointer(field));
      sum += value.is_null() ? 0 : value.get<double>();
    }
    return std::tuple(-sum, qp["device_id"].get<uint32_t>(), qp["number"].get<uint32_t>());
  };
  std::ranges::sort(qps.get_ref<Json::array_t&>(), {}, weight);
}

Json ToOneDecimal(const Json& value, double unit) {
  return value.is_null() ? value : Json(std::round(value.get<double>() / unit * 10) / 10);
}

std::string FillBar(const Json& fill) {
  constexpr uint64_t kWidth = 8;
  const uint64_t depth = fill["depth"];
  const uint64_t occupancy = fill["occupancy"];
  if (depth == 0) return "";
  const std::string bar((occupancy * kWidth + depth - 1) / depth, '|');
  return absl::StrFormat("[%-*s] %d/%d", kWidth, bar, occupancy, depth);
}

// Adds the cells that are not in the records as they stand.
void AddTopTable(std::span<const Column> columns, Json rows, std::vector<Terminal::Line>& lines) {
  for (Json& row : rows) {
    const Json record = row;
    row["tx"] = ToOneDecimal(record["sent_bytes_per_second"], 1e6);
    row["rx"] = ToOneDecimal(record["received_bytes_per_second"], 1e6);
    row["p50"] = ToOneDecimal(record["latency_p50_seconds"], 1e-6);
    row["p99"] = ToOneDecimal(record["latency_p99_seconds"], 1e-6);
    if (!record.contains("send_queue")) continue;
    row["sends"] = FillBar(record["send_queue"]);
    row["receives"] = FillBar(record["receive_queue"]);
    std::string peer = record["peer_address"];
    if (const uint32_t qp = record["peer_qp"]; qp != 0) absl::StrAppendFormat(&peer, " 0x%x", qp);
    row["peer"] = peer;
  }
  lines.emplace_back();
  const size_t heading = lines.size();
  for (const auto line : absl::StrSplit(FormatTable(columns, rows), '\n', absl::SkipEmpty())) {
    lines.push_back({std::string(line), lines.size() == heading});
  }
}

std::vector<Terminal::Line> TopLines(const Json& rates) {
  uint64_t qps = 0;
  for (const Json& device : rates["devices"]) qps += device["qp_count"].get<uint64_t>();
  std::string summary =
      absl::StrFormat("Devices: %d   Clients: %d   QPs: %d", rates["devices"].size(),
                      rates["client_count"].get<int>(), qps);
  if (const size_t listed = rates["qps"].size(); listed < qps) {
    absl::StrAppendFormat(&summary, " (the %d most lately active are listed)", listed);
  }
  std::vector<Terminal::Line> lines = {{summary}};
  AddTopTable(kTopDeviceColumns, rates["devices"], lines);
  AddTopTable(kTopQpColumns, rates["qps"], lines);
  return lines;
}

absl::Status PrintRates(const Json& rates, bool json) {
  std::string text;
  if (json) {
    text = rates.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  } else {
    for (const Terminal::Line& line : TopLines(rates)) text += line.text + "\n";
  }
  if (puts(text.c_str()) >= 0 && fflush(stdout) == 0) return absl::OkStatus();
  return SystemError("cannot write the output");
}

// Shows `rates` and takes keys until `until`. Returns false if the user has quit.
bool Interact(Terminal& terminal, Json& rates, size_t& order, steady_clock::time_point until) {
  while (true) {
    SortQps(kQpOrders[order], rates["qps"]);
    terminal.Draw(TopLines(rates),
                  absl::StrFormat("s: sort (by %s)   q: quit", kQpOrders[order].name));
    const std::optional<int> key = terminal.AwaitKey(
        std::chrono::ceil<std::chrono::milliseconds>(until - steady_clock::now()));
    if (!key) break;
    if (key == 'q') return false;
    if (key == 's') order = (order + 1) % std::size(kQpOrders);
  }
  // A terminal that has hung up gives no key, at once.
  std::this_thread::sleep_until(until);
  return true;
}

absl::Status Top(TopOptions options) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(v1::Statistics before, admin.GetStatistics(options.request));
  const auto interval = std::chrono::duration_cast<steady_clock::duration>(
      std::chrono::duration<double>(options.interval_seconds));
  const std::unique_ptr<Terminal> terminal =
      options.json || options.count != 0 ? nullptr : Terminal::Open();
  // The screen's first figures cover a short time, so that it is not empty for long.
  if (terminal != nullptr) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  for (uint32_t shown = 0; options.count == 0 || shown < options.count; ++shown) {
    if (terminal == nullptr) std::this_thread::sleep_for(interval);
    VRNIC_ASSIGN_OR_RETURN(v1::Statistics after, admin.GetStatistics(options.request));
    Json rates = RatesBetween(before, after);
    before = std::move(after);
    if (terminal == nullptr) {
      SortQps(kQpOrders[options.order], rates["qps"]);
      VRNIC_RETURN_IF_ERROR(PrintRates(rates, options.json));
    } else if (!Interact(*terminal, rates, options.order, steady_clock::now() + interval)) {
      break;
    }
  }
  return absl::OkStatus();
}

}  // namespace

void AddTopCommand(CLI::App& app, const std::function<void(const absl::Status&)>& finish) {
  const auto options = std::make_shared<TopOptions>();
  std::vector<std::string> orders;
  for (const QpOrder& order : kQpOrders) orders.emplace_back(order.name);

  CLI::App* top = app.add_subcommand("top", "Watch the traffic of devices and QPs");
  top->footer(
      "Examples:\n"
      "  vrnic top\n"
      "  vrnic top mlx5_0 --sort latency\n"
      "  vrnic top --count 10 --json");
  top->add_option("DEVICE", *options->request.mutable_device(), "Only this name or id");
  top->add_option("-i,--interval", options->interval_seconds, "The time that each report covers")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.1, 3600.0))
      ->capture_default_str();
  top->add_option("-n,--count", options->count, "Print this many reports as plain text, and stop")
      ->type_name("N")
      ->check(CLI::PositiveNumber);
  top->add_option_function<std::string>(
         "--sort",
         [options, orders](const std::string& name) {
           options->order = std::ranges::find(orders, name) - orders.begin();
         },
         "Which QPs come first")
      ->check(CLI::IsMember(orders))
      ->default_str(orders.front());
  top->add_flag("--json", options->json, "Print each report as a line of JSON");
  top->callback([options, finish] {
    if (std::isnan(options->interval_seconds)) {
      throw CLI::ValidationError("--interval", "give a number of seconds");
    }
    finish(Top(*options));
  });
}

}  // namespace vrnic::cli
