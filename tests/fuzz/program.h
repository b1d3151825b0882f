// A client of a daemon and an agent that both run in this process. An input is what the program
// says to its RDMA files and to the attach socket.
#pragma once

#include "tests/fuzz/target.h"

namespace vrnic::daemon::fuzz {

// Each step starts with one of these.
enum class Call : uint8_t {
  kOpen,   // The file of that name, for which the steps after it are.
  kWrite,  // The rest of the step is the program's memory at kStepAddress, for these three.
  kIoctl,
  kResolve,
  kClose,
  kNetlink,
  kAttach,    // A byte with a bit for each descriptor to pass, and a message.
  kStranger,  // The same, as the first message of another connection.
  kCount,
};

// Added to a Call whose refusal does not count against a seed.
inline constexpr uint8_t kMayFail = 0x80;
inline std::string Doubtful(std::string step) {
  step[kStepMark.size()] |= static_cast<char>(kMayFail);
  return step;
}

inline constexpr uint64_t kStepAddress = 0x100;
// The program has one segment, and shares no other memory. Its addresses are offsets in it.
inline constexpr uint64_t kProgramBytes = 1 << 20;
// A word of a write that is this plus N stands for the Nth id that rdma_cm has given.
inline constexpr uint32_t kCmIdMark = 0x1d1d'1d00;

absl::Status RunProgram(std::string_view input);

// The steps that make a context with a PD, an MR, a CQ and a QP.
std::string OpenMlx5();
Seeds VerbsSeeds();

}  // namespace vrnic::daemon::fuzz
