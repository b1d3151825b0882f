// A small RDMA program, which the tests build and start in many ways.
//
//   guest           moves bytes, and prints how much of a 1 MiB buffer took the fast path
//   guest endless   prints "running", and makes, uses and destroys objects until stdin ends
//   guest waiting   prints "running", and polls an empty CQ until that fails
//   guest overflow  writes past the end of a registered buffer
#include <poll.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "tests/hosts/loopback.h"

namespace vrnic::hosts {
namespace {

constexpr size_t kGuestBytes = 1 << 20;

using Allocation = Owned<uint8_t, free>;

// Some allocators count on the kernel to zero the pages that they give back to it.
void CheckFreshMemoryIsZero() {
  const Allocation fresh(static_cast<uint8_t*>(calloc(kGuestBytes, 1)));
  Check(std::count(fresh.get(), fresh.get() + kGuestBytes, 0) == kGuestBytes, "calloc");
}

size_t UseBuffer(const Loopback& loopback, size_t size) {
  const Allocation buffer(static_cast<uint8_t*>(aligned_alloc(4096, size)));
  const Region region = loopback.Register({buffer.get(), size});
  loopback.Exercise(region);
  return MovedBytes({buffer.get(), size});
}

void MoveBytes() {
  const Loopback loopback;
  ibv_values_ex clock{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  Check(ibv_query_rt_values_ex(OpenFirstDevice().get(), &clock) == 0, "reading the device's clock");
  const size_t moved = UseBuffer(loopback, kGuestBytes);
  CheckFreshMemoryIsZero();
  printf("moved %zu\n", moved);
}

void SayRunning() {
  puts("running");
  fflush(stdout);
}

void RunUntilInputEnds() {
  const Loopback lasting;
  SayRunning();
  for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 0) == 0;) {
    UseBuffer(lasting, 8192);
    UseBuffer(Loopback(), 8192);
    ibv_pd* pd = ibv_alloc_pd(lasting.context());
    Check(pd != nullptr && ibv_dealloc_pd(pd) == 0, "making and freeing a PD");
  }
}

void PollUntilFailure() {
  const Loopback loopback;
  const Owned<ibv_cq, ibv_destroy_cq> cq(ibv_create_cq(loopback.context(), 1, nullptr, nullptr, 0));
  SayRunning();
  ibv_wc completion;
  while (ibv_poll_cq(cq.get(), 1, &completion) == 0) {
  }
  Check(ibv_alloc_pd(loopback.context()) == nullptr && errno == EIO, "getting EIO from a verb");
  ibv_async_event event;
  Check(ibv_get_async_event(loopback.context(), &event) == 0 &&
            event.event_type == IBV_EVENT_DEVICE_FATAL,
        "getting the device-fatal event");
  Check(ibv_get_async_event(loopback.context(), &event) != 0 && errno == EIO, "getting it once");
  puts("polling failed");
  fflush(stdout);
  getchar();
  MoveBytes();
}

void Overflow() {
  const Loopback loopback;
  std::vector<uint8_t> buffer(10'000);
  const Region region = loopback.Register(buffer);
  *buffer.end() = 1;
}

}  // namespace
}  // namespace vrnic::hosts

extern "C" int RunGuest(const char* mode_name) try {
  const std::string_view mode = mode_name;
  if (mode == "endless") vrnic::hosts::RunUntilInputEnds();
  if (mode == "waiting") vrnic::hosts::PollUntilFailure();
  if (mode == "overflow") vrnic::hosts::Overflow();
  if (mode.empty()) vrnic::hosts::MoveBytes();
  return 0;
} catch (const std::runtime_error& error) {
  puts(error.what());
  return 1;
}

int main(int argc, char** argv) { return RunGuest(argc > 1 ? argv[1] : ""); }
