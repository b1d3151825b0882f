// XRC domains and their receive QPs, which are the only things that clients share. A context owns
// handles, and what they stand for goes with its last handle.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/verbs/lent_file.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

class QpHandle;

class XrcDomain : public std::enable_shared_from_this<XrcDomain> {
 public:
  XrcDomain(Device& device, std::optional<LentFile::Inode> inode);
  XrcDomain(const XrcDomain&) = delete;
  ~XrcDomain();

  // Tells every handle of `qp`.
  void Raise(const QueuePair& qp, EventType type) const;
  void OnDestroyed(const SharedReceiveQueue& srq) const;

  uint32_t number() const { return number_; }
  const std::optional<LentFile::Inode>& inode() const { return inode_; }

 private:
  friend class QpHandle;

  // The QP counts as being in the context of its oldest handle.
  struct SharedQp {
    std::unique_ptr<QueuePair> qp;
    std::vector<QpHandle*> handles;
  };

  // With no number it makes a QP.
  QueuePair& Join(QpHandle& handle, std::optional<Qpn> number);
  void Leave(QpHandle& handle);

  Device& device_;
  std::optional<LentFile::Inode> inode_;
  uint32_t number_;
  absl::flat_hash_map<Qpn, SharedQp> qps_;
};

class XrcDomainHandle final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kXrcDomain;

  struct Spec {
    std::shared_ptr<const LentFile> file;  // With none the domain is new, and has no other handle.
    bool create = false;
    bool exclusive = false;
  };

  static absl::StatusOr<XrcDomainHandle*> Open(Context& context, const Spec& spec);

  XrcDomainHandle(Context& context, std::shared_ptr<const LentFile> file,
                  std::shared_ptr<XrcDomain> domain)
      : Object(context, kKind), file_(std::move(file)), domain_(std::move(domain)) {}

  XrcDomain& domain() const { return *domain_; }

 private:
  std::shared_ptr<const LentFile> file_;
  std::shared_ptr<XrcDomain> domain_;
};

// Of an XRC receive QP.
class QpHandle final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kQpHandle;

  static absl::StatusOr<QpHandle*> Create(XrcDomainHandle& domain, uint64_t cookie);
  static absl::StatusOr<QpHandle*> Open(XrcDomainHandle& domain, Qpn number, uint64_t cookie);

  QpHandle(Context& context, XrcDomainHandle& domain, std::optional<Qpn> number, uint64_t cookie)
      : Object(context, kKind, cookie),
        domain_(&domain),
        qp_(domain.domain().Join(*this, number)) {}
  ~QpHandle() override { domain_->domain().Leave(*this); }

  QueuePair& qp() const { return qp_; }

 private:
  Use<XrcDomainHandle> domain_;
  QueuePair& qp_;
};

// The QP that a handle of either kind stands for.
absl::StatusOr<QueuePair*> FindQp(const Context& context, uint32_t handle);

}  // namespace vrnic::daemon
