#include "clients/cli/examples.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace vrnic::cli {
namespace {

// A command's help shows those in which it appears.
constexpr const char* kExamples[] = {
    "vrnic run -- ibv_devinfo",
    "vrnic run --private --model mlx5 --model hns -- ./my-tests",
    "vrnic run --private --config lab.yaml -- ./my-tests",
    "eval \"$(vrnic env)\"",
    "vrnic doctor",
    "vrnic server show",
    "vrnic server show --server lab1:7443 --tls-ca ca.pem --token-file admin.token",
    "vrnic device list",
    "vrnic device list --json | jq '.[].counters.sent_bytes'",
    "vrnic device show mlx5_0",
    "vrnic device create mlx5",
    "vrnic device create hns:ports=2 --name lab0 --allow alice --allow 1001",
    "vrnic device delete mlx5_1",
    "vrnic port list mlx5_0",
    "vrnic port show mlx5_0 1",
    "vrnic port down mlx5_0 1",
    "vrnic port up mlx5_0 1",
    "vrnic port set mlx5_0 1 --mtu 1024",
    "vrnic gid list mlx5_0",
    "vrnic gid show mlx5_0 1 3",
    "vrnic gid add mlx5_0 1 10.1.2.3",
    "vrnic gid delete mlx5_0 1 10.1.2.3",
    "vrnic client list --name ib_write_bw",
    "vrnic client show 3",
    "vrnic client disconnect 3",
    "vrnic qp list --state error",
    "vrnic qp list mlx5_0 --client 3 --limit 20",
    "vrnic qp show mlx5_0 0x200",
    "vrnic qp pause mlx5_0 0x200",
    "vrnic qp pause mlx5_0 --cq 1",
    "vrnic qp resume mlx5_0 0x200",
    "vrnic cq list --client 3",
    "vrnic cq show mlx5_0 1",
    "vrnic srq list",
    "vrnic srq show mlx5_0 1",
    "vrnic mr list --client 3",
    "vrnic mr show mlx5_0 0x1000",
    "vrnic flow list",
    "vrnic flow show mlx5_0 1",
    "vrnic model list",
    "vrnic model show mlx5:max_qp=64",
    "source <(vrnic completion bash)",
};

constexpr char kOverview[] = R"(Examples:
  vrnic run -- ibv_devinfo
  vrnic qp list --state error
  vrnic device create --help

Exit status, of all but run:
  0 done, 1 refused or failed, 2 wrong command line, 3 no daemon answers, 4 not found,
  5 not permitted)";

bool IsExampleOf(const std::string& example, const std::string& command) {
  return absl::StrContains(example + " ", command + " ") ||
         absl::StrContains(example, command + ")");
}

// For a command whose subcommands bring their own.
std::string FirstExamplesBelow(CLI::App& parent) {
  std::string examples;
  for (const CLI::App* command : parent.get_subcommands({})) {
    const std::string footer = command->get_footer();
    const size_t start = footer.find('\n', footer.find("Examples:"));
    if (start != footer.npos)
      examples += footer.substr(start, footer.find('\n', start + 1) - start);
  }
  return examples.empty() ? "" : "Examples:" + examples;
}

void AddExamplesBelow(CLI::App& parent, const std::string& path) {
  for (CLI::App* command : parent.get_subcommands({})) {
    const std::string words = absl::StrCat(path, " ", command->get_name());
    AddExamplesBelow(*command, words);
    std::string footer = command->get_footer();
    for (const char* example : kExamples) {
      if (!IsExampleOf(example, words)) continue;
      if (!absl::StrContains(footer, "Examples:"))
        footer += footer.empty() ? "Examples:" : "\n\nExamples:";
      absl::StrAppend(&footer, "\n  ", example);
    }
    command->footer(footer.empty() ? FirstExamplesBelow(*command) : footer);
  }
}

}  // namespace

void AddExamples(CLI::App& app) {
  AddExamplesBelow(app, app.get_name());
  app.footer(kOverview);
}

}  // namespace vrnic::cli
