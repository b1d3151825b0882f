// Ends connections whose descriptors a library keeps to itself.
#pragma once

#include <string>
#include <string_view>

namespace vrnic::daemon {

// Where a socket is bound: the path of a Unix one, or the port of another, in decimal.
std::string LocalEndOf(int socket);

// Shuts down every connected stream socket of this process that has that local end.
void HangUpAt(std::string_view local_end);

}  // namespace vrnic::daemon
