#include "daemon/verbs/xrc.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

XrcDomain::XrcDomain(Device& device, std::optional<LentFile::Inode> inode)
    : device_(device), inode_(std::move(inode)), number_(device.xrc_domains().Add(*this)) {}

XrcDomain::~XrcDomain() { device_.xrc_domains().Remove(number_); }

void XrcDomain::Raise(const QueuePair& qp, EventType type) const {
  const auto found = qps_.find(qp.number());
  if (found == qps_.end()) return;
  for (QpHandle* handle : found->second.handles) handle->context().Raise(type, *handle);
}

void XrcDomain::OnDestroyed(const SharedReceiveQueue& srq) const {
  for (const auto& [number, shared] : qps_) {
    if (shared.qp->srq() == &srq) shared.qp->ReleaseSrq();
  }
}

QueuePair& XrcDomain::Join(QpHandle& handle, std::optional<Qpn> number) {
  if (!number) {
    auto qp = std::make_unique<QueuePair>(
        handle.context(), QueuePair::Spec{.type = QpType::kXrcReceive, .xrc_domain = this}, nullptr,
        nullptr);
    number = qp->number();
    qps_[*number].qp = std::move(qp);
    ++device_.population(ObjectKind::kQp);
  }
  SharedQp& shared = qps_.at(*number);
  shared.handles.push_back(&handle);
  return *shared.qp;
}

void XrcDomain::Leave(QpHandle& handle) {
  const Qpn number = handle.qp().number();
  SharedQp& shared = qps_.at(number);
  std::erase(shared.handles, &handle);
  if (!shared.handles.empty()) return shared.qp->PassTo(shared.handles.front()->context());
  const std::unique_ptr<QueuePair> last = std::move(shared.qp);
  qps_.erase(number);
  --device_.population(ObjectKind::kQp);
}

// The errnos are Linux's.
absl::StatusOr<XrcDomainHandle*> XrcDomainHandle::Open(Context& context, const Spec& spec) {
  VRNIC_RETURN_IF_ERROR(context.Require(&Features::xrc, "XRC"));
  Device& device = context.device();
  if (spec.file == nullptr) {
    return context.Make<XrcDomainHandle>(nullptr,
                                         std::make_shared<XrcDomain>(device, std::nullopt));
  }
  for (const auto& [number, domain] : device.xrc_domains()) {
    if (domain->inode() != spec.file->inode) continue;
    if (spec.exclusive) {
      return Error(EINVAL, "O_EXCL is set, and the file has XRC domain %d already", number);
    }
    return context.Make<XrcDomainHandle>(spec.file, domain->shared_from_this());
  }
  if (!spec.create) {
    return Error(EAGAIN, "the file has no XRC domain on %s, and O_CREAT is not set", device.name());
  }
  return context.Make<XrcDomainHandle>(spec.file,
                                       std::make_shared<XrcDomain>(device, spec.file->inode));
}

absl::StatusOr<QpHandle*> QpHandle::Create(XrcDomainHandle& domain, uint64_t cookie) {
  VRNIC_RETURN_IF_ERROR(domain.context().CheckRoom(ObjectKind::kQp));
  return domain.context().Make<QpHandle>(domain, std::nullopt, cookie);
}

absl::StatusOr<QpHandle*> QpHandle::Open(XrcDomainHandle& domain, Qpn number, uint64_t cookie) {
  if (!domain.domain().qps_.contains(number)) {
    return Error(EINVAL, "XRC domain %d has no receive QP %#x", domain.domain().number(),
                 static_cast<uint32_t>(number));
  }
  return domain.context().Make<QpHandle>(domain, number, cookie);
}

absl::StatusOr<QueuePair*> FindQp(const Context& context, uint32_t handle) {
  if (!context.Names(handle, QpHandle::kKind)) return context.Find<QueuePair>(handle);
  return &(*context.Find<QpHandle>(handle))->qp();
}

}  // namespace vrnic::daemon
