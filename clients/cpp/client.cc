#include "clients/cpp/client.h"

#include "clients/cpp/session.h"

namespace vrnic {

absl::StatusOr<Client> Client::Connect(std::string runtime_dir) {
  if (runtime_dir.empty()) {
    VRNIC_ASSIGN_OR_RETURN(runtime_dir, ipc::DefaultRuntimeDir());
  }
  VRNIC_ASSIGN_OR_RETURN(auto attachment,
                         ipc::Attachment::Open(runtime_dir, /*share_memory=*/true));
  Client client;
  client.session_ = std::make_shared<internal::Session>(std::move(attachment), runtime_dir);
  return client;
}

uint32_t Client::id() const { return session_->attachment().client_id(); }

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices() const {
  VRNIC_ASSIGN_OR_RETURN(const auto list, session_->Call(&internal::Verbs::ListDevices,
                                                         v1::ListVisibleDevicesRequest()));
  return std::vector<v1::Device>(list.devices().begin(), list.devices().end());
}

absl::StatusOr<Buffer> Client::Allocate(size_t bytes) const {
  Buffer buffer;
  VRNIC_ASSIGN_OR_RETURN(buffer.block_, session_->Allocate(bytes));
  buffer.bytes_ = buffer.block_->bytes.first(bytes);
  return buffer;
}

}  // namespace vrnic
