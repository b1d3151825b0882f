// Sends a message from one device to another:
//
//   vrnic run --private --model mlx5 --model mlx5 -- vrnic-example
#include <algorithm>
#include <iostream>
#include <string_view>

#include "clients/cpp/vrnic.h"

namespace {

struct Side {
  vrnic::MemoryRegion region;
  vrnic::CompletionQueue cq;
  vrnic::QueuePair qp;
};

absl::StatusOr<Side> OpenSide(const vrnic::Client& client, const std::string& device) {
  // These three stay for as long as the objects that use them.
  VRNIC_ASSIGN_OR_RETURN(const auto context, vrnic::Context::Open(client, device));
  VRNIC_ASSIGN_OR_RETURN(const auto domain, vrnic::ProtectionDomain::Create(context));
  VRNIC_ASSIGN_OR_RETURN(const auto buffer, client.Allocate(4096));

  Side side;
  VRNIC_ASSIGN_OR_RETURN(
      side.region, vrnic::MemoryRegion::Create(domain, buffer.bytes(), vrnic::Access::kLocalWrite));
  VRNIC_ASSIGN_OR_RETURN(side.cq, vrnic::CompletionQueue::Create(context));
  VRNIC_ASSIGN_OR_RETURN(side.qp, vrnic::QueuePair::Create(domain, {.send_cq = &side.cq}));
  return side;
}

absl::Status SayHello() {
  VRNIC_ASSIGN_OR_RETURN(const auto client, vrnic::Client::Connect());
  VRNIC_ASSIGN_OR_RETURN(const Side sender, OpenSide(client, "mlx5_0"));
  VRNIC_ASSIGN_OR_RETURN(const Side receiver, OpenSide(client, "mlx5_1"));
  VRNIC_RETURN_IF_ERROR(vrnic::Connect(sender.qp, receiver.qp));

  constexpr std::string_view kText = "hello from mlx5_0";
  std::ranges::copy(std::as_bytes(std::span(kText)), sender.region.bytes().begin());
  VRNIC_RETURN_IF_ERROR(receiver.qp.PostReceive({.local = {receiver.region.All()}}));
  VRNIC_RETURN_IF_ERROR(sender.qp.PostSend({.local = {sender.region.Slice(0, kText.size())}}));

  VRNIC_ASSIGN_OR_RETURN(const vrnic::Completion done, receiver.cq.Next(absl::Seconds(10)));
  if (done.status != vrnic::Status::kSuccess) {
    return vrnic::Error(EIO, "the receive ended with status %d", static_cast<int>(done.status));
  }
  const auto* text = reinterpret_cast<const char*>(receiver.region.bytes().data());
  std::cout << "mlx5_1 received: " << std::string_view(text, done.length) << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = SayHello();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
