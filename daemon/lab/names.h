// What libibverbs calls these things, without its prefix.
#pragma once

#include <string>
#include <string_view>

#include "proto/abi/verbs.h"

namespace vrnic::daemon {

std::string_view NameOf(Opcode opcode);   // "WRITE_WITH_IMM".
std::string_view NameOf(Status status);   // "RETRY_EXC_ERR".
std::string_view NameOf(EventType type);  // "QP_FATAL".
// "reg_mr" for "Verbs.RegisterMr".
std::string_view NameOfVerb(std::string_view method);
std::string NameOfErrno(int error);  // "EINVAL".

}  // namespace vrnic::daemon
