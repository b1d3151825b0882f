#include "daemon/control/admin_lists.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/control/admin_records.h"
#include "daemon/verbs/flow.h"
#include "daemon/verbs/shared_receive_queue.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon::admin {
namespace {

// A page is described with a shard held, and must fit a gRPC message of 4 MiB.
constexpr uint32_t kLargestPage = 1000;

// A token is the place of a page's last row, so no row is repeated or missed while others come
// and go. An object's place is its device's id and its number; a client's is its id, and 0.
class Pager {
 public:
  using Place = std::pair<uint32_t, uint32_t>;

  static absl::StatusOr<Pager> Start(uint32_t size, const std::string& token) {
    Pager pager;
    pager.room_ = size == 0 ? kLargestPage : std::min(size, kLargestPage);
    if (token.empty()) return pager;
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(token, absl::MaxSplits(':', 1));
    if (absl::SimpleAtoi(parts.first, &pager.last_.first) &&
        absl::SimpleAtoi(parts.second, &pager.last_.second)) {
      return pager;
    }
    return Error(EINVAL, "'%s' is not the token of a page", token);
  }

  bool IsAhead(Place place) const { return place > last_; }
  // Rows are offered in order. False once the page is full.
  bool Take(Place place) {
    more_ = room_ == 0;
    if (more_) return false;
    --room_;
    last_ = place;
    return true;
  }
  uint32_t room() const { return room_; }
  bool has_more() const { return more_; }
  std::string next_token() const {
    return more_ ? absl::StrCat(last_.first, ":", last_.second) : "";
  }

 private:
  Place last_;
  uint32_t room_ = 0;
  bool more_ = false;
};

using Offer = absl::FunctionRef<void(uint32_t number, Object& object)>;

// `gather` offers each object of a device, and `add` takes those of the page. Returns the token.
absl::StatusOr<std::string> ListObjects(const Inventory& inventory, const v1::ListRequest& request,
                                        absl::FunctionRef<void(Device&, Offer)> gather,
                                        absl::FunctionRef<void(Object&)> add) {
  VRNIC_ASSIGN_OR_RETURN(Pager pager, Pager::Start(request.page_size(), request.page_token()));
  VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory.Select(request.device()));
  for (const auto& hosted : devices) {
    const uint32_t id = hosted->description().id;
    if (pager.has_more() || !pager.IsAhead({id, UINT32_MAX})) continue;
    std::vector<std::pair<uint32_t, Object*>> rows;
    const Shard::Hold hold(hosted->shard());
    gather(hosted->device(), [&](uint32_t number, Object& object) {
      if (pager.IsAhead({id, number}) && (!request.has_number() || request.number() == number) &&
          (!request.has_client() || request.client() == object.context().client())) {
        rows.emplace_back(number, &object);
      }
    });
    std::ranges::partial_sort(rows, rows.begin() + std::min<size_t>(pager.room(), rows.size()));
    for (const auto& [number, object] : rows) {
      if (!pager.Take({id, number})) break;
      add(*object);
    }
  }
  return pager.next_token();
}

}  // namespace

absl::Status List(const Inventory& inventory, const v1::ListDevicesRequest& request,
                  v1::ListDevicesResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory.Select(request.device()));
  const DevicePlans plans = inventory.Plans();
  for (const auto& device : devices) *response.add_devices() = StatusRecord(*device, plans);
  return absl::OkStatus();
}

absl::Status List(const ClientRegistry& clients, const v1::ListClientsRequest& request,
                  v1::ListClientsResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(Pager pager, Pager::Start(request.page_size(), request.page_token()));
  for (const auto& client : clients.All()) {
    const ClientIdentity& identity = client->identity();
    if (!pager.IsAhead({identity.id, 0}) || (request.has_id() && request.id() != identity.id) ||
        (request.has_uid() && request.uid() != identity.uid) ||
        (!request.name().empty() && request.name() != identity.name)) {
      continue;
    }
    if (!pager.Take({identity.id, 0})) break;
    *response.add_clients() = ClientRecord(*client);
  }
  response.set_next_page_token(pager.next_token());
  return absl::OkStatus();
}

absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListQpsResponse& response) {
  const auto gather = [&](Device& device, Offer offer) {
    for (const auto& [number, qp] : device.qps()) {
      if ((request.qp_type() == v1::QP_TYPE_UNSPECIFIED ||
           request.qp_type() == v1::ToProto(qp->type())) &&
          (request.qp_state() == v1::QP_STATE_UNSPECIFIED ||
           request.qp_state() == v1::ToProto(qp->state()))) {
        offer(number, *qp);
      }
    }
  };
  const auto add = [&](Object& qp) { *response.add_qps() = QpRecord(static_cast<QueuePair&>(qp)); };
  VRNIC_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                         ListObjects(inventory, request, gather, add));
  return absl::OkStatus();
}

absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListCqsResponse& response) {
  const auto gather = [](Device& device, Offer offer) {
    for (const auto& [number, cq] : device.cqs()) offer(number, *cq);
  };
  const auto add = [&](Object& cq) {
    *response.add_cqs() = CqRecord(static_cast<CompletionQueue&>(cq));
  };
  VRNIC_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                         ListObjects(inventory, request, gather, add));
  return absl::OkStatus();
}

absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListSrqsResponse& response) {
  const auto gather = [](Device& device, Offer offer) {
    for (const auto& [number, srq] : device.srqs()) offer(number, *srq);
  };
  const auto add = [&](Object& srq) {
    *response.add_srqs() = SrqRecord(static_cast<SharedReceiveQueue&>(srq));
  };
  VRNIC_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                         ListObjects(inventory, request, gather, add));
  return absl::OkStatus();
}

absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListMrsResponse& response) {
  const auto gather = [](Device& device, Offer offer) {
    for (const auto& [index, grant] : device.keys()) {
      if (grant->owner->kind() == MemoryRegion::kKind)
        offer(static_cast<uint32_t>(grant->key), *grant->owner);
    }
  };
  const auto add = [&](Object& mr) {
    *response.add_mrs() = MrRecord(static_cast<MemoryRegion&>(mr));
  };
  VRNIC_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                         ListObjects(inventory, request, gather, add));
  return absl::OkStatus();
}

absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListFlowsResponse& response) {
  const auto gather = [](Device& device, Offer offer) {
    for (Flow* flow : device.flows()) offer(flow->number(), *flow);
  };
  const auto add = [&](Object& flow) {
    *response.add_flows() = FlowRecord(static_cast<Flow&>(flow));
  };
  VRNIC_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                         ListObjects(inventory, request, gather, add));
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::admin
