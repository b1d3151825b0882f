// Between the API's enums and those of proto/abi/verbs.h.
#pragma once

#include <optional>

#include "proto/abi/verbs.h"
#include "vrnic/v1/types.pb.h"

namespace vrnic::v1 {

QpType ToProto(vrnic::QpType type);
QpState ToProto(vrnic::QpState state);
Access ToProto(vrnic::Access access);
Congestion ToProto(vrnic::Congestion congestion);

// Empty for a value that is unspecified or unknown.
std::optional<vrnic::QpType> FromProto(QpType type);
std::optional<vrnic::QpState> FromProto(QpState state);
std::optional<vrnic::Congestion> FromProto(Congestion congestion);
vrnic::Access FromProto(const Access& access);

}  // namespace vrnic::v1
