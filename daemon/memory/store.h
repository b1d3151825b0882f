// How the bytes of a message are written into mapped memory.
#pragma once

#include <cstddef>
#include <span>

namespace vrnic::daemon {

// Stores `bytes` with the final word last and whole, for programs that poll on a message's end.
// They may overlap their new place.
void StoreInOrder(std::byte* to, std::span<const std::byte> bytes);

}  // namespace vrnic::daemon
