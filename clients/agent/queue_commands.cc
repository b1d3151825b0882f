// Commands about completion channels, completion queues and shared receive queues.
#include <infiniband/verbs.h>

#include "clients/agent/commands.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kKnownCqFlags =
    IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;

absl::Status MakeCq(Command& command, const ib_uverbs_ex_create_cq& given) {
  if ((given.flags & ~kKnownCqFlags) != 0) {
    return Error(EOPNOTSUPP, "the CQ flags %#x are unknown", given.flags);
  }
  VRNIC_ASSIGN_OR_RETURN(const QueueLayout layout, command.provider().CqLayout(command, given.cqe));
  if (!command.prepared()) {
    command.answer().named_fd = given.comp_channel;
    return layout.Share(command);
  }
  auto request = command.About<v1::CreateCqRequest>();
  VRNIC_RETURN_IF_ERROR(layout.ring.Locate(command, *request.mutable_ring()));
  request.set_cookie(given.user_handle);
  request.set_completion_vector(given.comp_vector);
  request.set_ignore_overrun((given.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0);
  request.set_timestamps((given.flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) != 0);
  VRNIC_RETURN_IF_ERROR(command.provider().AddCqOptions(command, request));
  if (given.comp_channel >= 0) {
    const abi::FileState& channel = command.exchange().call().named_file;
    if (channel.kind != abi::FileKind::kCompletionChannel || channel.context != command.context()) {
      return Error(EBADF, "%d is no completion channel of this context", given.comp_channel);
    }
    request.set_channel(channel.handle);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto cq, command.exchange().Change(Verbs::kCreateCq, request));
  command.Concerns(abi::ObjectId::kCq, cq.handle());
  command.answer().queue = {given.user_handle, command.provider().queue_kind(),
                            layout.wrappers_record};
  ib_uverbs_ex_create_cq_resp response{
      .base = {cq.handle(), cq.capacity()},
      .response_length = command.ResponseLength<ib_uverbs_ex_create_cq_resp>()};
  command.provider().AnswerCq(command, layout, cq.number(), response.base);
  return command.Respond(response);
}

// `xrc` lacks only the user index.
template <typename Given>
absl::Status MakeSrq(Command& command, const Given& given, const v1::XrcSrq* xrc = nullptr) {
  VRNIC_ASSIGN_OR_RETURN(const QueueLayout layout,
                         command.provider().SrqLayout(command, given.max_wr, given.max_sge));
  if (!command.prepared()) return layout.Share(command);
  auto request = command.About<v1::CreateSrqRequest>();
  VRNIC_RETURN_IF_ERROR(layout.ring.Locate(command, *request.mutable_ring()));
  request.set_pd(given.pd_handle);
  request.set_cookie(given.user_handle);
  request.set_max_wr(given.max_wr);
  request.set_max_sge(given.max_sge);
  if (xrc != nullptr) {
    *request.mutable_xrc() = *xrc;
    request.mutable_xrc()->set_user_index(layout.user_index);
    command.answer().used_queues.Add({abi::ObjectId::kCq, xrc->cq()});
  }
  VRNIC_ASSIGN_OR_RETURN(const auto srq, command.exchange().Change(Verbs::kCreateSrq, request));
  command.Concerns(abi::ObjectId::kSrq, srq.handle());
  if (layout.wrappers_record != 0) {
    command.answer().queue = {.object = given.user_handle, .record = layout.wrappers_record};
  }
  command.provider().AnswerSrq(command, srq.number());
  const uint32_t depth = command.provider().SrqDepth(layout, given.max_wr);
  return command.Respond(ib_uverbs_create_srq_resp{srq.handle(), depth, given.max_sge,
                                                   xrc != nullptr ? srq.number() : 0});
}

}  // namespace

absl::Status CreateCompletionChannel(Command& command) {
  VRNIC_ASSIGN_OR_RETURN(
      const auto channel,
      command.exchange().Change(Verbs::kCreateCompletionChannel, command.About<v1::ContextRef>()));
  command.RespondWithDescriptor(offsetof(ib_uverbs_create_comp_channel_resp, fd), channel.ticket(),
                                {.kind = abi::FileKind::kCompletionChannel,
                                 .context = command.context(),
                                 .handle = channel.handle()});
  return absl::OkStatus();
}

absl::Status CreateCq(Command& command) {
  const auto given = command.Request<ib_uverbs_create_cq>();
  return MakeCq(command, {given.user_handle, given.cqe, given.comp_vector, given.comp_channel});
}

absl::Status CreateCqExtended(Command& command) {
  const auto given = command.Request<ib_uverbs_ex_create_cq>();
  if (given.comp_mask != 0 || given.reserved != 0) {
    return Error(EINVAL, "the command has reserved fields set");
  }
  return MakeCq(command, given);
}

absl::Status ResizeCq(Command& command) {
  const auto given = command.Request<ib_uverbs_resize_cq>();
  if (given.cqe == 0) return Error(EINVAL, "a CQ holds at least one completion");
  VRNIC_ASSIGN_OR_RETURN(const QueueLayout layout,
                         command.provider().ResizedCqLayout(command, given.cqe));
  command.Concerns(abi::ObjectId::kCq, given.cq_handle);
  if (!command.prepared()) {
    command.Need(kBufferRole, layout.buffer, kRingNeed);
    return absl::OkStatus();
  }
  auto request = command.About<v1::ResizeCqRequest>(given.cq_handle);
  VRNIC_RETURN_IF_ERROR(command.Locate(layout.ring.entries, *request.mutable_entries()));
  VRNIC_ASSIGN_OR_RETURN(const auto resized, command.exchange().Change(Verbs::kResizeCq, request));
  return command.Respond(ib_uverbs_resize_cq_resp{.cqe = resized.capacity()});
}

absl::Status ModerateCq(Command& command) {
  const auto given = command.Request<ib_uverbs_ex_modify_cq>();
  if (given.attr_mask == 0 || given.reserved != 0) return Error(EINVAL, "the command is malformed");
  if (given.attr_mask != IBV_CQ_ATTR_MODERATE) {
    return Error(EOPNOTSUPP, "only a CQ's moderation can be changed");
  }
  auto request = command.About<v1::ModerateCqRequest>(given.cq_handle);
  request.set_count(given.attr.cq_count);
  request.set_period_us(given.attr.cq_period);
  return command.exchange().Change(Verbs::kModerateCq, request).status();
}

absl::Status DestroyCq(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_destroy_cq>().cq_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto read,
                         command.exchange().Change(Verbs::kDestroyCq, command.About(handle)));
  command.Destroyed(abi::ObjectId::kCq, handle);
  return command.Respond(ib_uverbs_destroy_cq_resp{read.completion_events(), read.async_events()});
}

absl::Status CreateSrq(Command& command) {
  return MakeSrq(command, command.Request<ib_uverbs_create_srq>());
}

absl::Status CreateTypedSrq(Command& command) {
  const auto given = command.Request<ib_uverbs_create_xsrq>();
  if (given.srq_type == IBV_SRQT_BASIC) return MakeSrq(command, given);
  if (given.srq_type != IBV_SRQT_XRC)
    return Error(EOPNOTSUPP, "vrnic does not support tag matching");
  v1::XrcSrq xrc;
  xrc.set_xrc_domain(given.xrcd_handle);
  xrc.set_cq(given.cq_handle);
  return MakeSrq(command, given, &xrc);
}

absl::Status ModifySrq(Command& command) {
  const auto given = command.Request<ib_uverbs_modify_srq>();
  auto request = command.About<v1::ModifySrqRequest>(given.srq_handle);
  if ((given.attr_mask & IBV_SRQ_LIMIT) != 0) request.set_limit(given.srq_limit);
  if ((given.attr_mask & IBV_SRQ_MAX_WR) != 0) request.set_max_wr(given.max_wr);
  return command.exchange().Change(Verbs::kModifySrq, request).status();
}

absl::Status QuerySrq(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_query_srq>().srq_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto srq,
                         command.exchange().Ask(Verbs::kQuerySrq, command.About(handle)));
  return command.Respond(ib_uverbs_query_srq_resp{srq.max_wr(), srq.max_sge(), srq.limit()});
}

absl::Status DestroySrq(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_destroy_srq>().srq_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto read,
                         command.exchange().Change(Verbs::kDestroySrq, command.About(handle)));
  command.Destroyed(abi::ObjectId::kSrq, handle);
  return command.Respond(ib_uverbs_destroy_srq_resp{read.async_events()});
}

}  // namespace vrnic::agent
