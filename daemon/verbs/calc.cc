#include "daemon/verbs/calc.h"

#include <bit>
#include <cstring>

namespace vrnic::daemon {
namespace {

CalcResult Combine(Calc calc, const CalcResult& a, const CalcResult& b) {
  switch (calc) {
    case Calc::kAdd:
      return {a[0] + b[0]};
    case Calc::kAnd:
      return {a[0] & b[0]};
    case Calc::kOr:
      return {a[0] | b[0]};
    case Calc::kXor:
      return {a[0] ^ b[0]};
    case Calc::kAddDouble:
      return {std::bit_cast<uint64_t>(std::bit_cast<double>(a[0]) + std::bit_cast<double>(b[0]))};
    case Calc::kMaxWithLocation:
      // As MPI_MAXLOC, it gives a tie to the lower location.
      return b[0] > a[0] || (b[0] == a[0] && b[1] < a[1]) ? b : a;
    case Calc::kNone:
      break;
  }
  return a;
}

}  // namespace

Fault CheckOperands(Calc calc, uint64_t bytes) {
  const bool sound = calc <= Calc::kMaxWithLocation && bytes != 0 && bytes <= kMostCalcBytes &&
                     bytes % OperandBytes(calc) == 0;
  return sound ? Fault::kNone : Fault::kCalcOperands;
}

std::span<const std::byte> Reduce(Calc calc, std::span<const std::byte> operands,
                                  CalcResult& result) {
  const size_t each = OperandBytes(calc);
  for (size_t offset = 0; offset < operands.size(); offset += each) {
    CalcResult operand{};
    memcpy(operand.data(), &operands[offset], each);
    result = offset == 0 ? operand : Combine(calc, result, operand);
  }
  return std::as_bytes(std::span(result)).first(each);
}

}  // namespace vrnic::daemon
