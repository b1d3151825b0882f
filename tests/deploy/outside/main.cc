#include <vrnic/vrnic.h>

#include <iostream>

namespace {

// Makes a CQ through the verbs, and finds it through the admin API.
absl::Status Run() {
  VRNIC_ASSIGN_OR_RETURN(const auto client, vrnic::Client::Connect());
  VRNIC_ASSIGN_OR_RETURN(const auto context, vrnic::Context::Open(client, "mlx5_0"));
  VRNIC_ASSIGN_OR_RETURN(const auto cq, vrnic::CompletionQueue::Create(context));
  VRNIC_ASSIGN_OR_RETURN(const auto admin, vrnic::Admin::Connect());
  VRNIC_ASSIGN_OR_RETURN(const auto listed, admin.ListCqs());
  std::cout << "CQs: " << listed.size() << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
