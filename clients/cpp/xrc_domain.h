// What XRC SRQs and XRC receive QPs are made in. Processes share one by naming the same file.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "clients/cpp/context.h"

namespace vrnic {

struct XrcDomainOptions {
  int file = -1;  // Any open file, which may be closed afterwards. With none, nobody else can join.
  bool create = true;      // Otherwise EAGAIN, unless the file has a domain on this device.
  bool exclusive = false;  // EINVAL if it has one.
};

class XrcDomain : public Object {
 public:
  static absl::StatusOr<XrcDomain> Open(const Context& context,
                                        const XrcDomainOptions& options = {});

  // The same for all who share it.
  uint32_t number() const { return number_; }

 private:
  uint32_t number_ = 0;
};

}  // namespace vrnic
