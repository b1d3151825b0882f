#include "clients/agent/exchange.h"

#include <algorithm>

namespace vrnic::agent {

Exchange::Exchange(Relay& daemon, const abi::AgentRequest& request, abi::AgentReply& reply)
    : daemon_(daemon), request_(request), reply_(reply) {
  reply.answer = {.file = request.call.file};
  reply.output.Clear();
}

absl::StatusOr<Bytes> Exchange::Read(uint64_t address, size_t size) const {
  if (size == 0) return Bytes();
  abi::Pieces::Piece piece;
  for (size_t cursor = 0; request_.memory.Next(cursor, piece);) {
    if (piece.address == address && piece.bytes.size() >= size) return piece.bytes.first(size);
  }
  return Error(EFAULT, "cannot read %u bytes at %#x", size, address);
}

absl::Status Exchange::Write(uint64_t address, Bytes bytes) {
  if (bytes.empty()) return absl::OkStatus();
  std::byte* copy = reply_.output.Add(address, bytes.size());
  if (copy == nullptr) return Error(EMSGSIZE, "the response is too long");
  std::ranges::copy(bytes, copy);
  return absl::OkStatus();
}

absl::StatusOr<v1::ListVisibleDevicesResponse> Exchange::ListDevices() {
  return Ask(Verbs::kListDevices, v1::ListVisibleDevicesRequest());
}

}  // namespace vrnic::agent
