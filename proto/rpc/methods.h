// The methods that attached clients call, as data, for both ends of the Relay service.
#pragma once

#include "vrnic/v1/cm.pb.h"
#include "vrnic/v1/verbs.pb.h"

// The method, its request and its response.
#define VRNIC_FOR_EACH_VERB(VERB)                                                             \
  VERB(ListDevices, ListVisibleDevicesRequest, ListVisibleDevicesResponse)                    \
  VERB(OpenContext, OpenContextRequest, OpenContextResponse)                                  \
  VERB(CloseContext, ContextRef, Done)                                                        \
  VERB(QueryDevice, ContextRef, Device)                                                       \
  VERB(QueryPort, QueryPortRequest, Port)                                                     \
  VERB(QueryGid, QueryTableRequest, Gid)                                                      \
  VERB(QueryPkey, QueryTableRequest, QueryPkeyResponse)                                       \
  VERB(AllocatePd, ContextRef, AllocatePdResponse)                                            \
  VERB(DeallocatePd, ObjectRef, Done)                                                         \
  VERB(RegisterMr, RegisterMrRequest, MrKeys)                                                 \
  VERB(AllocateMr, AllocateMrRequest, MrKeys)                                                 \
  VERB(RegisterDmaMr, RegisterDmaMrRequest, MrKeys)                                           \
  VERB(ReregisterMr, ReregisterMrRequest, MrKeys)                                             \
  VERB(DeregisterMr, ObjectRef, Done)                                                         \
  VERB(AdviseMr, AdviseMrRequest, AdviseMrResponse)                                           \
  VERB(CreateIndirectKey, CreateIndirectKeyRequest, MrKeys)                                   \
  VERB(PipelineSignatures, ObjectRef, Done)                                                   \
  VERB(AllocateMw, AllocateMwRequest, AllocateMwResponse)                                     \
  VERB(DeallocateMw, ObjectRef, Done)                                                         \
  VERB(CreateCompletionChannel, ContextRef, CreateCompletionChannelResponse)                  \
  VERB(DestroyCompletionChannel, ObjectRef, Done)                                             \
  VERB(CreateCq, CreateCqRequest, CreateCqResponse)                                           \
  VERB(ResizeCq, ResizeCqRequest, ResizeCqResponse)                                           \
  VERB(ModerateCq, ModerateCqRequest, Done)                                                   \
  VERB(DestroyCq, ObjectRef, EventsRead)                                                      \
  VERB(CreateSrq, CreateSrqRequest, CreateSrqResponse)                                        \
  VERB(ModifySrq, ModifySrqRequest, Done)                                                     \
  VERB(QuerySrq, ObjectRef, SrqAttributes)                                                    \
  VERB(DestroySrq, ObjectRef, EventsRead)                                                     \
  VERB(CreateAh, CreateAhRequest, CreateAhResponse)                                           \
  VERB(ResolveAddress, ResolveAddressRequest, ResolveAddressResponse)                         \
  VERB(QueryAh, ObjectRef, QueryAhResponse)                                                   \
  VERB(DestroyAh, ObjectRef, Done)                                                            \
  VERB(CreateQp, CreateQpRequest, CreateQpResponse)                                           \
  VERB(ModifyQp, ModifyQpRequest, Done)                                                       \
  VERB(QueryQp, ObjectRef, QueryQpResponse)                                                   \
  VERB(SetQpPaused, SetPausedRequest, Done)                                                   \
  VERB(SetCqPaused, SetPausedRequest, Done)                                                   \
  VERB(DestroyQp, ObjectRef, EventsRead)                                                      \
  VERB(OpenXrcDomain, OpenXrcDomainRequest, OpenXrcDomainResponse)                            \
  VERB(CloseXrcDomain, ObjectRef, Done)                                                       \
  VERB(CreateXrcQp, CreateXrcQpRequest, CreateQpResponse)                                     \
  VERB(OpenXrcQp, OpenXrcQpRequest, CreateQpResponse)                                         \
  VERB(CreateFlow, CreateFlowRequest, CreateFlowResponse)                                     \
  VERB(DestroyFlow, ObjectRef, Done)                                                          \
  VERB(CreateIndirectionTable, CreateIndirectionTableRequest, CreateIndirectionTableResponse) \
  VERB(DestroyIndirectionTable, ObjectRef, Done)                                              \
  VERB(AttachMulticast, MulticastRequest, Done)                                               \
  VERB(DetachMulticast, MulticastRequest, Done)

#define VRNIC_FOR_EACH_CM_CALL(CALL)                             \
  CALL(OpenChannel, OpenCmChannelRequest, OpenCmChannelResponse) \
  CALL(CloseChannel, CmChannelRef, Done)                         \
  CALL(TakeEvent, CmChannelRef, CmEvent)                         \
  CALL(CreateId, CreateCmIdRequest, CmHandle)                    \
  CALL(DestroyId, CmIdRef, CmEventsTaken)                        \
  CALL(MigrateId, MigrateCmIdRequest, CmEventsTaken)             \
  CALL(SetOption, SetCmOptionRequest, Done)                      \
  CALL(QueryId, CmIdRef, CmIdStatus)                             \
  CALL(Bind, CmBindRequest, Done)                                \
  CALL(ResolveAddress, CmResolveAddressRequest, Done)            \
  CALL(ResolveRoute, CmIdRef, Done)                              \
  CALL(Listen, CmListenRequest, Done)                            \
  CALL(Connect, CmConnectRequest, Done)                          \
  CALL(Accept, CmAcceptRequest, Done)                            \
  CALL(Reject, CmRejectRequest, Done)                            \
  CALL(NotifyEstablished, CmIdRef, Done)                         \
  CALL(Disconnect, CmIdRef, Done)                                \
  CALL(QueryQpAttributes, CmQpAttributesRequest, QpAttributes)   \
  CALL(JoinMulticast, CmJoinRequest, CmHandle)                   \
  CALL(LeaveMulticast, CmLeaveRequest, CmEventsTaken)

namespace vrnic::v1 {

template <typename Request, typename Response>
struct Method {
  const char* path;
};

struct VerbMethods {
#define VRNIC_NAME_VERB(Name, Request, Response) \
  static constexpr Method<Request, Response> k##Name{"/vrnic.v1.Verbs/" #Name};
  VRNIC_FOR_EACH_VERB(VRNIC_NAME_VERB)
#undef VRNIC_NAME_VERB
};

struct CmMethods {
#define VRNIC_NAME_CM_CALL(Name, Request, Response) \
  static constexpr Method<Request, Response> k##Name{"/vrnic.v1.ConnectionManager/" #Name};
  VRNIC_FOR_EACH_CM_CALL(VRNIC_NAME_CM_CALL)
#undef VRNIC_NAME_CM_CALL
};

}  // namespace vrnic::v1
