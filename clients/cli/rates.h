#pragma once

#include "clients/cli/records.h"

namespace vrnic::cli {

// What happened between two answers, as the record that `vrnic top --json` prints.
Json RatesBetween(const v1::Statistics& before, const v1::Statistics& after);

}  // namespace vrnic::cli
