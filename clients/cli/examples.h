#pragma once

#include <CLI/CLI.hpp>

namespace vrnic::cli {

// Ends the help of `app` and of its subcommands with examples, once all have been added.
void AddExamples(CLI::App& app);

}  // namespace vrnic::cli
