#include "daemon/engine/hosted_context.h"

#include <sys/eventfd.h>

#include "proto/ipc/attach_client.h"

namespace vrnic::daemon {

absl::StatusOr<std::unique_ptr<HostedContext>> HostedContext::Open(
    std::shared_ptr<HostedDevice> device, const ClientIdentity& client, const RingFormat& format,
    Descriptors& descriptors) {
  Shard& shard = device->shard();
  auto hosted = std::make_unique<HostedContext>(std::move(device));
  descriptors.doorbell_page = ipc::CreateSealedMemory("vrnic-doorbell", sizeof(abi::DoorbellPage));
  if (!descriptors.doorbell_page.valid()) return SystemError("vrnicd cannot make a doorbell page");
  VRNIC_ASSIGN_OR_RETURN(hosted->page_, ipc::Mapping::Create(descriptors.doorbell_page.get(),
                                                             sizeof(abi::DoorbellPage)));
  auto& page = *reinterpret_cast<abi::DoorbellPage*>(hosted->page_.bytes().data());
  for (const auto& worker : shard.workers()) {
    if (worker->cpu()) page.pinned_cpus[page.pinned_workers++] = *worker->cpu();
    const int ours = hosted->eventfds_.emplace_back(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)).get();
    if (ours < 0 || !descriptors.eventfds.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, 0)).valid()) {
      return SystemError("vrnicd cannot make a doorbell");
    }
  }
  VRNIC_ASSIGN_OR_RETURN(EventSockets events, EventSockets::Create(descriptors.async_events));

  {
    const Shard::Hold hold(shard);
    hosted->context_.emplace(hosted->device_->device(), client, format, std::move(events),
                             page.ring_for_receives);
    hosted->name_ = shard.Add(hosted->doorbell_.emplace(page, *hosted->context_));
  }
  for (size_t i = 0; i < hosted->eventfds_.size(); ++i) {
    VRNIC_RETURN_IF_ERROR(shard.workers()[i]->Listen(hosted->eventfds_[i].get(), hosted->name_));
  }
  return hosted;
}

HostedContext::~HostedContext() {
  if (!context_) return;
  Shard& shard = device_->shard();
  // The client's copies would keep them in the epoll sets after ours are closed.
  for (size_t i = 0; i < eventfds_.size(); ++i) shard.workers()[i]->Ignore(eventfds_[i].get());
  std::vector<std::shared_ptr<Region>> regions;
  {
    const Shard::Hold hold(shard);
    regions = context_->Regions();
    shard.Remove(name_);
    doorbell_.reset();
    context_.reset();
  }
  for (std::shared_ptr<Region>& region : regions) Region::Retire(std::move(region));
}

}  // namespace vrnic::daemon
