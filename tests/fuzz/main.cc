// vrnic_fuzz --list
// vrnic_fuzz --target=NAME [--brief] [libFuzzer's flags] [CORPUS-FOLDER | INPUT-FILE...]
#include <spdlog/spdlog.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_join.h"
#include "tests/fuzz/target.h"

namespace vrnic::daemon::fuzz {
namespace {

constexpr size_t kMostSteps = 32;

Target chosen;

std::vector<Target> AllTargets() {
  std::vector<Target> all;
  for (const auto group : {RingTargets, WireTargets, CmTargets, ProgramTargets, TextTargets}) {
    for (Target& target : group()) all.push_back(std::move(target));
  }
  return all;
}

// Writes the seeds, and returns their files. It exits if one is refused.
std::vector<std::string> SowSeeds() {
  std::vector<std::string> files;
  bool sound = true;
  for (const std::string& seed : chosen.seeds()) {
    if (const absl::Status outcome = chosen.run(seed); !outcome.ok()) {
      fprintf(stderr, "seed %zu is refused: %s\n", files.size(), outcome.ToString().c_str());
      sound = false;
    }
    files.push_back(ScratchFolder() + "/seed-" + std::to_string(files.size()));
    std::ofstream(files.back()) << seed;
  }
  if (!sound) exit(EXIT_FAILURE);
  return files;
}

// Returns libFuzzer's arguments. It ignores those that start with two dashes.
std::vector<std::string> Prepare(std::vector<std::string> arguments) {
  const auto given = [&](const std::string& flag) {
    return std::ranges::count(arguments, flag) != 0;
  };
  for (const Target& target : AllTargets()) {
    if (given("--list")) puts(target.name.c_str());
    if (given("--target=" + target.name)) chosen = target;
  }
  if (given("--list")) exit(EXIT_SUCCESS);
  if (!chosen.run) {
    fputs("Choose a fuzzer with --target=NAME. --list names them.\n", stderr);
    exit(2);
  }
  spdlog::set_level(spdlog::level::off);
  signal(SIGPIPE, SIG_IGN);

  const std::vector<std::string> seeds = SowSeeds();
  // Leaks are looked for once, at the exit. The entropic schedule would take nine tenths of the
  // time. The caller's flags come later, and so prevail.
  std::vector<std::string> usual = {"-seed_inputs=" + absl::StrJoin(seeds, ","),
                                    "-max_len=4096",
                                    "-timeout=25",
                                    "-detect_leaks=0",
                                    "-print_funcs=0",
                                    "-entropic=0"};
  if (given("--brief")) {
    usual.insert(usual.end(), {"-seed=1", "-keep_seed=1",
                               "-runs=" + std::to_string(seeds.size() + chosen.brief_runs)});
  }
  arguments.insert(arguments.begin() + 1, usual.begin(), usual.end());
  return arguments;
}

}  // namespace

void Require(bool holds, const char* promise) {
  if (holds) return;
  fprintf(stderr, "It is not true that %s.\n", promise);
  abort();
}

const std::string& ScratchFolder() {
  static const struct Folder {
    Folder() { Require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
    ~Folder() { std::filesystem::remove_all(path); }

    std::string path = std::filesystem::temp_directory_path() / "vrnic-fuzz-XXXXXX";
  } folder;
  return folder.path;
}

std::vector<Reader> StepsOf(std::string_view input) {
  std::vector<Reader> steps;
  while (steps.size() < kMostSteps) {
    const size_t end = input.find(kStepMark);
    steps.emplace_back(input.substr(0, end));
    if (end == std::string_view::npos) break;
    input.remove_prefix(end + kStepMark.size());
  }
  return steps;
}

}  // namespace vrnic::daemon::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static std::vector<std::string> arguments = vrnic::daemon::fuzz::Prepare({*argv, *argv + *argc});
  static std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();
  *argc = static_cast<int>(arguments.size());
  *argv = pointers.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  vrnic::daemon::fuzz::chosen.run({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
