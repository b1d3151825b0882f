#include "proto/rpc/enums.h"

namespace vrnic::v1 {
namespace {

// Both enums run in Linux's order, but the API keeps 0 for "unspecified".
constexpr int kTypeShift = QP_TYPE_RC - static_cast<int>(vrnic::QpType::kRc);
constexpr int kStateShift = QP_STATE_RESET - static_cast<int>(vrnic::QpState::kReset);

struct AccessField {
  vrnic::Access flag;
  bool (Access::*get)() const;
  void (Access::*set)(bool);
};

constexpr AccessField kAccessFields[] = {
    {vrnic::Access::kLocalWrite, &Access::local_write, &Access::set_local_write},
    {vrnic::Access::kRemoteWrite, &Access::remote_write, &Access::set_remote_write},
    {vrnic::Access::kRemoteRead, &Access::remote_read, &Access::set_remote_read},
    {vrnic::Access::kRemoteAtomic, &Access::remote_atomic, &Access::set_remote_atomic},
    {vrnic::Access::kBindWindow, &Access::bind_window, &Access::set_bind_window},
    {vrnic::Access::kZeroBased, &Access::zero_based, &Access::set_zero_based},
    {vrnic::Access::kShielded, &Access::shielded, &Access::set_shielded},
    {vrnic::Access::kOnDemand, &Access::on_demand, &Access::set_on_demand},
};

}  // namespace

QpType ToProto(vrnic::QpType type) {
  return static_cast<QpType>(static_cast<int>(type) + kTypeShift);
}

QpState ToProto(vrnic::QpState state) {
  return static_cast<QpState>(static_cast<int>(state) + kStateShift);
}

Access ToProto(vrnic::Access access) {
  Access message;
  for (const AccessField& field : kAccessFields) (message.*field.set)(Includes(access, field.flag));
  return message;
}

Congestion ToProto(vrnic::Congestion congestion) {
  return static_cast<Congestion>(static_cast<int>(congestion) + CONGESTION_DCQCN);
}

std::optional<vrnic::Congestion> FromProto(Congestion congestion) {
  if (congestion == CONGESTION_UNSPECIFIED || !Congestion_IsValid(congestion)) return std::nullopt;
  return static_cast<vrnic::Congestion>(congestion - CONGESTION_DCQCN);
}

std::optional<vrnic::QpType> FromProto(QpType type) {
  if (type == QP_TYPE_UNSPECIFIED || !QpType_IsValid(type)) return std::nullopt;
  return static_cast<vrnic::QpType>(type - kTypeShift);
}

std::optional<vrnic::QpState> FromProto(QpState state) {
  if (state == QP_STATE_UNSPECIFIED || !QpState_IsValid(state)) return std::nullopt;
  return static_cast<vrnic::QpState>(state - kStateShift);
}

vrnic::Access FromProto(const Access& access) {
  vrnic::Access flags = vrnic::Access::kNone;
  for (const AccessField& field : kAccessFields) {
    if ((access.*field.get)()) flags = flags | field.flag;
  }
  return flags;
}

}  // namespace vrnic::v1
