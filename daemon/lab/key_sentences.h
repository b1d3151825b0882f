// What is wrong with a key, in words.
#pragma once

#include <string>

#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// What is wrong with an access to `range`, as a predicate. Empty if the key is not at fault. `flag`
// is the access flag that it needs, and `writing` whether it stores bytes.
std::string SayOfKey(const QueuePair& qp, Fault fault, const Sge& range, const char* flag,
                     bool writing);

std::string SaySignatureError(const SignatureError& error);

}  // namespace vrnic::daemon
