// A uverbs command, whichever way it came: by write(), as an extended write(), or inside an ioctl.
// Each of its request and response has a core part, and a part that only the provider understands.
#pragma once

#include <vector>

#include "clients/agent/exchange.h"

namespace vrnic::agent {

class Provider;

// Bytes of the program.
struct Range {
  uint64_t address = 0;
  uint64_t length = 0;
};

struct CommandBuffers {
  Bytes request;
  Bytes provider_request;
  Range response;
  Range provider_response;
};

// The roles in which an object holds memory.
enum MemoryRole : uint32_t { kBufferRole, kRecordRole, kExtraRole };

inline constexpr uint32_t kRingNeed = abi::MemoryNeed::kRing | abi::MemoryNeed::kWritable;

class Command {
 public:
  Command(Exchange& exchange, const Provider& provider, const CommandBuffers& buffers);

  Exchange& exchange() { return exchange_; }
  abi::AgentAnswer& answer() { return exchange_.answer(); }
  const Provider& provider() const { return provider_; }
  uint32_t context() const { return exchange_.call().file.context; }
  uint32_t provider_flags() const { return exchange_.call().file.provider_flags; }

  template <typename T>
  T Request() const {
    return Decode<T>(buffers_.request);
  }
  // What follows a request of variable length, which the table says is at least this long.
  template <typename T>
  Bytes RequestAfter() const {
    return buffers_.request.subspan(sizeof(T));
  }
  template <typename T>
  T ProviderRequest() const {
    return Decode<T>(buffers_.provider_request);
  }

  // A response is cut to the program's buffer, or filled up with zeros.
  template <typename T>
  absl::Status Respond(const T& response) {
    return Store(BytesOf(response), response_);
  }
  template <typename T>
  void RespondToProvider(const T& response) {
    Store(BytesOf(response), provider_response_).IgnoreError();
  }
  // What a response of this type puts in its `response_length`.
  template <typename T>
  uint32_t ResponseLength() const {
    return std::min(sizeof(T), response_.size());
  }
  template <typename T>
  uint32_t ProviderResponseLength() const {
    return std::min(sizeof(T), provider_response_.size());
  }

  // The program gets the descriptor of `ticket`, with its number at `offset` in the response.
  void RespondWithDescriptor(size_t offset, uint32_t ticket, const abi::FileState& file = {});

  // A message for the daemon, with this command's context and perhaps an object's handle.
  template <typename Message>
  Message About() const {
    Message message;
    message.set_context(context());
    return message;
  }
  template <typename Message = v1::ObjectRef>
  Message About(uint32_t handle) const {
    auto message = About<Message>();
    message.set_handle(handle);
    return message;
  }

  // False the first time round, when a handler that needs memory says so with Need and returns.
  bool prepared() const { return exchange_.call().prepared != 0; }
  void Need(MemoryRole role, Range range, uint32_t flags);

  // Where the library has put a range that was needed as a ring.
  absl::Status Locate(Range range, v1::SharedRange& located) const;
  // The address that the library chose for a need. 0 the first time round.
  uint64_t AllocatedAt(MemoryRole role) const;

  // Says which object the command made or changed, so that it holds the memory.
  void Concerns(abi::ObjectId::Kind kind, uint32_t handle) { answer().object = {kind, handle}; }
  void Destroyed(abi::ObjectId::Kind kind, uint32_t handle);

  // Hands the responses to the library.
  absl::Status Finish();

 private:
  static absl::Status Store(Bytes response, std::vector<std::byte>& to);

  Exchange& exchange_;
  const Provider& provider_;
  CommandBuffers buffers_;
  std::vector<std::byte> response_;
  std::vector<std::byte> provider_response_;
};

}  // namespace vrnic::agent
