// DEVX, the way to the card's firmware. Only the commands that libmlx5 itself sends for indirect
// keys, signatures and its capabilities are served.
#pragma once

#include "clients/agent/ioctl_method.h"

namespace vrnic::agent {

std::span<const IoctlMethod> DevxMethods();

}  // namespace vrnic::agent
