// A program with a gRPC of its own, threads and all, that does RDMA between its calls.
#include <cstdio>
#include <cstdlib>

#include "proto/abi/runtime_dir.h"
#include "proto/rpc/call.h"
#include "tests/hosts/loopback.h"
#include "vrnic/v1/admin.grpc.pb.h"

int main() {
  namespace v1 = vrnic::v1;
  v1::Admin::Stub admin(v1::OpenChannel(getenv(vrnic::abi::kRuntimeDirVariable)));
  const auto count_regions = [&] {
    grpc::ClientContext call;
    v1::ListMrsResponse listing;
    vrnic::hosts::Check(admin.ListMrs(&call, {}, &listing).ok(), "calling the daemon");
    return listing.mrs_size();
  };
  const int before = count_regions();
  const vrnic::hosts::Loopback loopback;
  std::vector<uint8_t> buffer(1 << 20);
  const vrnic::hosts::Region region = loopback.Register(buffer);
  loopback.Exercise(region);
  printf("regions %d, then %d\n", before, count_regions());
}
