// What all verbs objects share: an owner, a handle, and a count of the objects that depend on them.
#pragma once

#include <cstdint>
#include <utility>

#include "daemon/verbs/address.h"
#include "daemon/verbs/event_queue.h"

namespace vrnic::daemon {

class Context;

// In the order in which a closing context destroys them: each depends only on later kinds.
enum class ObjectKind : uint8_t {
  kFlow,
  kIndirectionTable,
  kAh,
  kMw,
  kQpHandle,
  kQp,
  kSrq,
  kMr,
  kCq,
  kChannel,
  kXrcDomain,
  kPd,
  kCount,
};

class Object {
 public:
  Object(const Object&) = delete;
  virtual ~Object() = default;

  Context& context() const { return *context_; }
  ObjectKind kind() const { return kind_; }
  uint32_t handle() const { return handle_; }
  uint64_t cookie() const { return cookie_; }  // What its events carry.
  bool in_use() const { return users_ != 0; }

  // What its doorbell wakes.
  virtual Task* task() { return nullptr; }
  // Takes back its unread completion events, and returns how many the client has read.
  virtual uint32_t WithdrawCompletionEvents(Aside /*aside*/) { return 0; }

 protected:
  Object(Context& context, ObjectKind kind, uint64_t cookie = 0)
      : context_(&context), kind_(kind), cookie_(cookie) {}

  // For one that no context owns.
  void set_context(Context& context) { context_ = &context; }

 private:
  friend class Context;
  template <typename T>
  friend class Use;

  Context* context_;
  ObjectKind kind_;
  uint64_t cookie_;
  uint32_t handle_ = 0;
  uint32_t users_ = 0;
  uint32_t async_events_ = 0;
};

// A dependency: while it lasts, destroying the object is refused with EBUSY.
template <typename T>
class Use {
 public:
  Use() = default;
  explicit Use(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->users_;
  }
  Use(Use&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Use& operator=(Use&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Use() {
    if (object_ != nullptr) --object_->users_;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }

 private:
  T* object_ = nullptr;
};

class ProtectionDomain final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kPd;

  explicit ProtectionDomain(Context& context);
  ~ProtectionDomain() override;

  uint32_t number() const { return number_; }

 private:
  uint32_t number_;
};

// Each UD descriptor carries its whole address, so a handle is kept only to be queried.
class AddressHandle final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kAh;

  struct Target {
    AddressVector address;
    Mac mac;
    GidType type;
  };

  AddressHandle(Context& context, ProtectionDomain& domain, const Target& target)
      : Object(context, kKind), domain_(&domain), target_(target) {}

  const Target& target() const { return target_; }

 private:
  Use<ProtectionDomain> domain_;
  Target target_;
};

}  // namespace vrnic::daemon
