#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace vrnic::cli {

// A script that completes the subcommands, options and choices that `app` has.
std::string BashCompletion(const CLI::App& app);

}  // namespace vrnic::cli
