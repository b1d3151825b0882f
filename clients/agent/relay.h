// One program's calls to the daemon, through the Relay service.
#pragma once

#include <google/protobuf/message_lite.h>

#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace grpc {
class Channel;
}

namespace vrnic::agent {

class Relay {
 public:
  explicit Relay(std::shared_ptr<grpc::Channel> channel);
  ~Relay();

  // A call may be sent again, so one that changes something needs a number.
  absl::Status Call(std::string_view token, const char* method, std::optional<uint64_t> number,
                    const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response);

  // Ends the stream. The next call opens another.
  void Close();

 private:
  class Stream;

  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace vrnic::agent
