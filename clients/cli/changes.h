// The commands that change a running daemon.
#pragma once

#include "clients/cli/answer.h"

namespace vrnic::cli {

// It comes after AddInspectCommands.
void AddChangeCommands(CLI::App& app, const AddAnswer& add);

}  // namespace vrnic::cli
