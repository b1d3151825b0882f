#include "clients/cli/changes.h"

#include <memory>
#include <optional>

#include "clients/cli/connection.h"
#include "clients/cli/inspect.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

// What the command line gives a change.
struct Operands {
  std::string device;
  uint32_t port = 0;
  std::string state;
  std::optional<uint32_t> mtu;
  std::string address;
  std::optional<uint32_t> qp;
  std::optional<uint32_t> cq;
  std::string spec;
  std::vector<std::string> users;
  uint32_t client = 0;
};

// The device that a change is for.
struct Subject {
  std::string id() const { return std::to_string(status.device().id()); }

  Admin admin;
  v1::DeviceStatus status;
};

// Makes a change, and returns the record or records of what it changed.
using Change = std::function<absl::StatusOr<Json>(const Subject&, const Operands&)>;

absl::StatusOr<Json> SetPort(const Subject& subject, const Operands& given) {
  v1::Port port;
  // The MTU first, since it alone can be refused on a port that exists.
  if (given.mtu) {
    VRNIC_ASSIGN_OR_RETURN(port, subject.admin.SetPortMtu(subject.id(), given.port, *given.mtu));
  }
  if (!given.state.empty()) {
    VRNIC_ASSIGN_OR_RETURN(
        port, subject.admin.SetPortState(subject.id(), given.port, given.state == "up"));
  }
  return Record(subject.status.device(), port);
}

template <auto kCall>
absl::StatusOr<Json> ChangeGids(const Subject& subject, const Operands& given) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Port port,
                         (subject.admin.*kCall)(subject.id(), given.port, given.address));
  Json records = Json::array();
  for (const v1::Gid& gid : port.gids()) {
    records.push_back(Record(subject.status.device(), port, gid));
  }
  return records;
}

template <typename Message>
absl::StatusOr<Json> RecordOf(const absl::StatusOr<Message>& changed) {
  VRNIC_RETURN_IF_ERROR(changed.status());
  return Record(*changed);
}

template <bool kPaused>
absl::StatusOr<Json> SetPaused(const Subject& subject, const Operands& given) {
  const Admin& admin = subject.admin;
  VRNIC_ASSIGN_OR_RETURN(const std::vector<v1::Qp> qps,
                         given.qp ? admin.SetQpPaused(subject.id(), *given.qp, kPaused)
                                  : admin.SetCqPaused(subject.id(), *given.cq, kPaused));
  Json records = Json::array();
  for (const v1::Qp& qp : qps) records.push_back(Record(qp));
  return records;
}

// The same, for a change that needs no device found first.
using DaemonChange = std::function<absl::StatusOr<Json>(const Admin&, const Operands&)>;

absl::StatusOr<std::string> MakeChange(const std::string& noun, const DaemonChange& change,
                                       const Operands& given, bool json) {
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  VRNIC_ASSIGN_OR_RETURN(const Json changed, change(admin, given));
  if (json) return FormatJson(changed);
  return FormatTable(ColumnsOf(noun), changed.is_array() ? changed : Json::array({changed}));
}

class ChangeCommands {
 public:
  ChangeCommands(CLI::App& app, AddAnswer add) : app_(app), add_(std::move(add)) {}

  void AddAll() {
    AddPortCommands();
    AddGid("add", "Give a port an address", ChangeGids<&Admin::AddGid>);
    AddGid("delete", "Take an address from a port", ChangeGids<&Admin::DeleteGid>);
    AddDeviceCommands();
    AddDisconnect();
    AddPause("pause", "Let a QP, or each QP of a CQ, begin nothing new", SetPaused<true>);
    AddPause("resume", "Let them go on", SetPaused<false>);
  }

 private:
  CLI::App* AddToDaemon(const std::string& noun, const std::string& verb,
                        const std::string& description, const DaemonChange& change) {
    return add_(*app_.get_subcommand(noun), verb, description,
                [noun, change, given = given_](bool json) {
                  return MakeChange(noun, change, *given, json);
                });
  }

  CLI::App* Add(const std::string& noun, const std::string& verb, const std::string& description,
                const Change& change) {
    return OnDevice(AddToDaemon(
        noun, verb, description,
        [change](const Admin& admin, const Operands& given) -> absl::StatusOr<Json> {
          VRNIC_ASSIGN_OR_RETURN(const v1::DeviceStatus status, OneDevice(admin, given.device));
          return change({admin, status}, given);
        }));
  }

  CLI::App* OnDevice(CLI::App* command) {
    command->add_option("DEVICE", given_->device, "A name or id")->required();
    return command;
  }

  CLI::App* OnPort(CLI::App* command) {
    command->add_option("PORT", given_->port, "From 1")->required();
    return command;
  }

  void AddDeviceCommands() {
    CLI::App* create = AddToDaemon(
        "device", "create", "Plug a card in", [](const Admin& admin, const Operands& given) {
          return RecordOf(admin.CreateDevice(given.spec, given.device, given.users));
        });
    create->add_option("SPEC", given_->spec, "Such as mlx5 or hns:ports=2")->required();
    create->add_option("--name", given_->device, "By default, such as mlx5_1")->type_name("NAME");
    create->add_option("--allow", given_->users, "Let only this user open it; repeat for more")
        ->type_name("USER")
        ->allow_extra_args(false);
    OnDevice(AddToDaemon("device", "delete", "Pull a card out, even while it is in use",
                         [](const Admin& admin, const Operands& given) {
                           return RecordOf(admin.DeleteDevice(given.device));
                         }));
  }

  void AddDisconnect() {
    AddToDaemon("client", "disconnect", "Take its devices from it, and free all that it has",
                [](const Admin& admin, const Operands& given) {
                  return RecordOf(admin.DisconnectClient(given.client));
                })
        ->add_option("ID", given_->client, "From `vrnic client list`")
        ->required();
  }

  void AddPortCommands() {
    for (const std::string state : {"up", "down"}) {
      OnPort(Add("port", state, "Bring one " + state,
                 [state](const Subject& subject, const Operands& given) {
                   return SetPort(subject, {.port = given.port, .state = state});
                 }));
    }
    CLI::App* set = OnPort(Add("port", "set", "Change its state or its MTU", SetPort));
    set->add_option("STATE", given_->state)->check(CLI::IsMember({"up", "down"}));
    set->add_option("--mtu", given_->mtu, "256, 512, 1024, 2048 or 4096")->type_name("BYTES");
    set->parse_complete_callback([given = given_] {
      if (given->state.empty() && !given->mtu) throw CLI::RequiredError("STATE or --mtu");
    });
  }

  void AddGid(const std::string& verb, const std::string& description, const Change& change) {
    OnPort(Add("gid", verb, description, change))
        ->add_option("ADDRESS", given_->address, "An IPv4 or IPv6 address")
        ->required();
  }

  void AddPause(const std::string& verb, const std::string& description, const Change& change) {
    CLI::App* command = Add("qp", verb, description, change);
    CLI::Option* qp = command->add_option("QPN", given_->qp, "Such as 0x200");
    command->add_option("--cq", given_->cq, "Each QP of this CQ")->type_name("CQN")->excludes(qp);
    command->parse_complete_callback([given = given_] {
      if (!given->qp && !given->cq) throw CLI::RequiredError("QPN or --cq");
    });
  }

  CLI::App& app_;
  AddAnswer add_;
  std::shared_ptr<Operands> given_ = std::make_shared<Operands>();
};

}  // namespace

void AddChangeCommands(CLI::App& app, const AddAnswer& add) { ChangeCommands(app, add).AddAll(); }

}  // namespace vrnic::cli
