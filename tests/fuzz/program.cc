#include "tests/fuzz/program.h"

#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <thread>

#include "clients/agent/files.h"
#include "daemon/control/attach_server.h"
#include "daemon/control/cm_host.h"
#include "daemon/control/fault_host.h"
#include "daemon/control/rpc_server.h"
#include "daemon/control/runtime_folder.h"
#include "proto/ipc/attach_client.h"
#include "proto/rpc/call.h"

namespace vrnic::daemon::fuzz {
namespace {

// uverbsN is the Nth. With `wire` off, nothing is sent to these addresses or any other.
DevicePlans OneOfEachModel() {
  DevicePlans plans;
  for (const Model* model : AllModels()) {
    const std::string spec =
        std::string(model->name) + ":address=198.51.100." + std::to_string(plans.size() + 1);
    DevicePlan plan{.spec = DeviceSpec::Parse(spec).value()};
    Require(Place(plan, plans).ok(), "a device has a place");
    plans.push_back(plan);
  }
  return plans;
}

struct Host {
  // Most of its threads run until the process exits, so it is never destroyed.
  static Host& Get() {
    static Host* const host = std::make_unique<Host>().release();
    return *host;
  }

  Host() {
    rpc->Accept(folder.Listen(abi::kControlSocket, SOCK_STREAM).value(), {});
    // gRPC's workers come and go, so their thread ids repeat in a long run. Clang 14's
    // LeakSanitizer misses the stack of such a thread, and takes what it holds for a leak.
    Require(atexit([] { Get().rpc.reset(); }) == 0, "gRPC can be stopped at the exit");
  }

  RuntimeFolder folder = RuntimeFolder::Take(ScratchFolder(), {}).value();
  StateFolder state = StateFolder::Take("").value();
  std::unique_ptr<Engine> engine = Engine::Start(1).value();
  std::unique_ptr<Inventory> inventory =
      Inventory::Create(*engine, OneOfEachModel(), {.on = false}).value();
  CmHost cm{*engine, *inventory};
  ClientRegistry clients{*inventory, engine->observatory(), [] {}};
  DeviceManager devices{*inventory, cm, state};
  FaultHost faults{*inventory, clients, cm};
  ServerStatus status;
  std::unique_ptr<RpcServer> rpc =
      RpcServer::Start({*inventory, clients, cm, faults, devices, status}).value();
  AttachServer attach{folder.Listen(abi::kAttachSocket).value(), *inventory, clients};
  std::shared_ptr<grpc::Channel> channel = v1::OpenChannel(folder.path());
};

ipc::UniqueFd ConnectToAttach() {
  return ipc::Connect(ScratchFolder().c_str(), abi::kAttachSocket, ipc::kPatienceSeconds);
}

// Does the preload library's part.
class Program {
 public:
  Program() {
    const abi::AttachReply welcome =
        ipc::AttachCall(socket_.get(), {.verb = abi::AttachVerb::kHello});
    std::ranges::copy(welcome.token, request_.call.token);
    const int memory = memory_.get();
    segment_ =
        ipc::AttachCall(socket_.get(), {.verb = abi::AttachVerb::kShareSegment}, {&memory, 1})
            .result;
    Require(welcome.error == 0 && segment_ != 0, "a new client is served");
  }

  absl::Status Perform(Call call, Reader step) {
    switch (call) {
      case Call::kOpen:
        memset(request_.call.name, 0, sizeof request_.call.name);
        step.rest().copy(request_.call.name, sizeof request_.call.name);
        return Ask(abi::AgentVerb::kOpen, file_, "");
      case Call::kWrite:
        return file_.kind == abi::FileKind::kCm ? WriteToCm(std::string(step.rest()))
                                                : Ask(abi::AgentVerb::kWrite, file_, step.rest());
      case Call::kIoctl:
        return Ask(abi::AgentVerb::kIoctl, file_, step.rest());
      case Call::kResolve:
        return Ask(abi::AgentVerb::kResolve, file_, step.rest());
      case Call::kClose:
        return Ask(abi::AgentVerb::kClose, file_, "");
      case Call::kNetlink: {
        abi::FileState netlink{.kind = abi::FileKind::kNetlink};
        return Ask(abi::AgentVerb::kWrite, netlink, step.rest());
      }
      case Call::kAttach:
        return Tell(socket_.get(), step);
      default:
        return Tell(ConnectToAttach().get(), step);
    }
  }

 private:
  absl::Status Ask(abi::AgentVerb verb, abi::FileState& file, std::string_view memory) {
    abi::AgentCall& call = request_.call;
    call.verb = verb;
    call.file = call.named_file = file;
    call.address = kStepAddress;
    call.length = memory.size();
    call.extents = {};
    request_.memory.Clear();
    Offer(memory, kStepAddress, memory.size());
    if (verb == abi::AgentVerb::kIoctl) OfferAttributes(memory);
    for (call.prepared = 0; call.prepared < 2; ++call.prepared) {
      ++call.number;
      agent::Exchange exchange(relay_, request_, reply_);
      VRNIC_RETURN_IF_ERROR(agent::ServeFile(exchange));
      if (reply_.answer.prepare == 0) break;
      Meet(reply_.answer, memory);
    }
    file = reply_.answer.file;
    return absl::OkStatus();
  }

  void Offer(std::string_view memory, uint64_t address, uint64_t length) {
    if (address - kStepAddress > memory.size()) return;
    const std::string_view piece = memory.substr(address - kStepAddress, length);
    if (std::byte* room = request_.memory.Add(address, piece.size())) {
      piece.copy(reinterpret_cast<char*>(room), piece.size());
    }
  }

  void OfferAttributes(std::string_view memory) {
    Reader reader(memory);
    uint32_t left = reader.Take<ib_uverbs_ioctl_hdr>().num_attrs;
    Offer(memory, kStepAddress + sizeof(ib_uverbs_ioctl_hdr), left * sizeof(ib_uverbs_attr));
    for (; left != 0 && !reader.rest().empty(); --left) {
      const auto attribute = reader.Take<ib_uverbs_attr>();
      Offer(memory, attribute.data, attribute.len);
    }
  }

  void Meet(const abi::AgentAnswer& answer, std::string_view memory) {
    constexpr uint32_t kPlacedByLibrary = abi::MemoryNeed::kInFile | abi::MemoryNeed::kInLibrary;
    Offer(memory, answer.wanted_address, answer.wanted_length);
    for (const abi::MemoryNeed& need : answer.needs) {
      const bool placed = (need.flags & kPlacedByLibrary) != 0;
      const uint64_t address = placed ? kProgramBytes / 4 * (1 + need.role) : need.address;
      request_.call.extents.Add({address, need.length, address, segment_, need.role});
    }
    if (answer.lend_fd < 0) return;
    const int file = memory_.get();
    request_.call.lent_file =
        ipc::AttachCall(socket_.get(), {.verb = abi::AttachVerb::kLendFile}, {&file, 1}).result;
  }

  absl::Status WriteToCm(std::string command) {
    for (size_t at = 0; at + sizeof kCmIdMark <= command.size(); at += sizeof kCmIdMark) {
      const uint32_t index = Reader(command.substr(at, 4)).Take<uint32_t>() - kCmIdMark;
      if (index < cm_ids_.size()) command.replace(at, 4, Raw(cm_ids_[index]));
    }
    const auto number = Reader(command).Take<uint32_t>();
    VRNIC_RETURN_IF_ERROR(Ask(abi::AgentVerb::kWrite, file_, command));
    size_t cursor = 0;
    abi::Pieces::Piece response;
    if (!reply_.output.Next(cursor, response)) return absl::OkStatus();
    const uint32_t id = number == RDMA_USER_CM_CMD_GET_EVENT
                            ? agent::Decode<rdma_ucm_event_resp>(response.bytes).id
                            : agent::Decode<uint32_t>(response.bytes);
    const bool gives_id = number == RDMA_USER_CM_CMD_CREATE_ID ||
                          number == RDMA_USER_CM_CMD_GET_EVENT ||
                          number == RDMA_USER_CM_CMD_JOIN_MCAST;
    if (gives_id && std::ranges::count(cm_ids_, id) == 0) cm_ids_.push_back(id);
    return absl::OkStatus();
  }

  absl::Status Tell(int connection, Reader step) const {
    const auto chosen = step.Take<uint8_t>();
    if (step.rest().empty()) return absl::OkStatus();  // That would read as hanging up.
    const ipc::UniqueFd kinds[] = {
        ipc::UniqueFd(dup(memory_.get())),
        ipc::UniqueFd(memfd_create("unsealed", MFD_CLOEXEC)),
        ipc::UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0))),
        ipc::UniqueFd(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)),
        ipc::UniqueFd(open(ScratchFolder().c_str(), O_PATH | O_CLOEXEC)),
        ipc::UniqueFd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
        ipc::UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
    std::vector<int> passed;
    for (size_t i = 0; i < std::size(kinds); ++i) {
      if ((chosen >> i & 1) != 0 && kinds[i].valid()) passed.push_back(kinds[i].get());
    }
    abi::AttachReply reply;
    Require(ipc::SendMessage(connection, step.rest().data(), step.rest().size(), passed) &&
                ipc::ReceiveMessage(connection, &reply, sizeof reply) == sizeof reply,
            "each attach message has its reply");
    return reply.error == 0 ? absl::OkStatus() : Error(reply.error, "%s", reply.message);
  }

  const ipc::UniqueFd socket_ = ConnectToAttach();
  const ipc::UniqueFd memory_ = ipc::CreateSealedMemory("program", kProgramBytes);
  agent::Relay relay_{Host::Get().channel};
  uint32_t segment_ = 0;
  abi::FileState file_;
  std::vector<uint32_t> cm_ids_;
  abi::AgentRequest request_;
  abi::AgentReply reply_;
};

}  // namespace

absl::Status RunProgram(std::string_view input) {
  Host& host = Host::Get();
  CheckReader findings({});
  const Checks::Seat seat(host.engine->observatory().checks(), findings);
  absl::Status outcome;
  auto program = std::make_unique<Program>();
  for (Reader step : StepsOf(input)) {
    if (step.rest().empty()) continue;
    const auto kind = step.Take<uint8_t>();
    const absl::Status status =
        program->Perform(static_cast<Call>(kind % static_cast<uint8_t>(Call::kCount)), step);
    if ((kind & kMayFail) == 0) outcome.Update(status);
  }
  program.reset();
  // libFuzzer's time limit reports a client that is never freed.
  while (!host.clients.All().empty()) std::this_thread::sleep_for(std::chrono::microseconds(50));
  return outcome;
}

}  // namespace vrnic::daemon::fuzz
