// A request with a Calc sends what its operands reduce to, and not the operands themselves.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "daemon/verbs/fault.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

// A value, and for Calc::kMaxWithLocation its location.
using CalcResult = std::array<uint64_t, 2>;

Fault CheckOperands(Calc calc, uint64_t bytes);

// `operands` have passed CheckOperands. Returns the bytes of `result` that are to be sent.
std::span<const std::byte> Reduce(Calc calc, std::span<const std::byte> operands,
                                  CalcResult& result);

}  // namespace vrnic::daemon
