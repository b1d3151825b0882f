// What the verbs objects have in common.
#pragma once

#include <memory>

namespace vrnic {
namespace internal {
struct Block;
class CmId;
struct Handle;
struct OpenDevice;
class Session;
}  // namespace internal

// Owns an object in the daemon. It may be dropped in any order: a domain, a CQ or a context stays
// until the last object that uses it has gone. One that is default-constructed or moved from is
// empty, and may only be assigned to or dropped.
class Object {
 public:
  Object(Object&&) = default;
  Object& operator=(Object&&) = default;

 protected:
  Object() = default;
  ~Object() = default;

  static const std::shared_ptr<internal::Handle>& HandleOf(const Object& object) {
    return object.handle_;
  }

  std::shared_ptr<internal::Handle> handle_;
};

}  // namespace vrnic
