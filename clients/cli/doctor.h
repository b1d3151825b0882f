// `vrnic doctor`.
#pragma once

namespace vrnic::cli {

// Checks the set-up, and prints what it finds and how to mend it. Returns the exit status.
int Doctor(bool json);

// The part that runs in a preloaded process: it opens the device through the stock libibverbs.
int ProbeDevice(const char* name);
// With the device's name in this variable, `vrnic doctor` does only that.
inline constexpr char kProbeVariable[] = "VRNIC_DOCTOR_PROBE";

}  // namespace vrnic::cli
