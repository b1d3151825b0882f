#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

std::unique_ptr<Daemon> StartTwoOfEach(std::span<const Card> cards) {
  std::vector<std::string> options;
  for (const Card& card : cards) {
    options.insert(options.end(), {"--model", card.spec, "--model", card.spec});
  }
  return std::make_unique<Daemon>(options);
}

// Starts with the first test that needs it, and stops while a failure can still be reported.
class SharedDaemon : public testing::Environment {
 public:
  Daemon& Get() {
    if (daemon_ == nullptr) daemon_ = StartTwoOfEach(kCards);
    return *daemon_;
  }
  void TearDown() override { daemon_.reset(); }

 private:
  std::unique_ptr<Daemon> daemon_;
};

// GoogleTest owns it.
auto* const shared_daemon = static_cast<SharedDaemon*>(
    testing::AddGlobalTestEnvironment(std::make_unique<SharedDaemon>().release()));

}  // namespace

EveryModel::EveryModel(std::unique_ptr<Daemon> own)
    : own_(std::move(own)), daemon(own_ != nullptr ? *own_ : shared_daemon->Get()) {}

std::string EveryModel::DeviceName(size_t which) const {
  const size_t first = own_ != nullptr ? 0 : 2 * GetParam();
  return Check(admin.ListDevices()).at(first + which).device().name();
}

bool EveryModel::Has(v1::Feature feature) const {
  return std::ranges::count(a.context.device().features(), feature) != 0;
}

bool EveryModel::iwarp() const { return a.context.device().protocol() == v1::PROTOCOL_IWARP; }

v1::DeviceStatus EveryModel::StatusOf(const Node& node) const {
  return Check(admin.ListDevices(node.name())).at(0);
}

uint64_t EveryModel::Errors(const Node& node, const std::string& cause) const {
  const v1::DeviceStatus status = StatusOf(node);
  return status.errors().contains(cause) ? status.errors().at(cause) : 0;
}

EveryModelAlone::EveryModelAlone() : EveryModel(StartTwoOfEach({&kCards[GetParam()], 1})) {}

}  // namespace vrnic::test
