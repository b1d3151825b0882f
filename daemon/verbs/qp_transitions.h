// Which changes of state a QP may make, and which attributes go with each.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "daemon/verbs/qp_attributes.h"

namespace vrnic::daemon {

// An XRC QP has only one half, and Linux lets a program give attributes of the other.
void DropWhatIsIgnored(QpType type, QpChange& change);

// EINVAL, naming the missing or surplus attributes, unless `change` is legal in state `from`.
absl::Status CheckTransition(QpType type, QpState from, const QpChange& change);

std::string_view NameOf(QpState state);
std::string_view NameOf(QpType type);

}  // namespace vrnic::daemon
