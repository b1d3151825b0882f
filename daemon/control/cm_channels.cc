#include "daemon/control/cm_channels.h"

#include "daemon/control/cm_host.h"

namespace vrnic::daemon {

absl::StatusOr<uint32_t> CmChannels::Open(CmHost& host, ipc::UniqueFd& descriptor) {
  // Each holds two of the daemon's descriptors, which all clients share.
  constexpr size_t kMostChannels = 4096;
  if (channels_.size() == kMostChannels) {
    return Error(EMFILE, "a client may have %d event channels open at most", kMostChannels);
  }
  VRNIC_ASSIGN_OR_RETURN(auto channel, CmChannel::Create(owner_, descriptor));
  host_ = &host;
  while (opened_ == 0 || channels_.contains(opened_)) ++opened_;
  channels_[opened_] = std::move(channel);
  return opened_++;
}

absl::StatusOr<CmChannel*> CmChannels::Find(uint32_t number) const {
  const auto found = channels_.find(number);
  if (found == channels_.end()) return Error(EBADF, "this client has no event channel %d", number);
  return found->second.get();
}

absl::Status CmChannels::Close(uint32_t number) {
  VRNIC_ASSIGN_OR_RETURN(CmChannel * channel, Find(number));
  CmHost::Hold(*host_)->Close(*channel);
  channels_.erase(number);
  return absl::OkStatus();
}

std::vector<SocketAddress> CmChannels::Listeners() const {
  std::vector<SocketAddress> addresses;
  if (host_ == nullptr) return addresses;
  const CmHost::Hold hold(*host_);
  for (const auto& [handle, address] : owner_.listeners) addresses.push_back(address);
  return addresses;
}

absl::Status CmChannels::LendSocket(ipc::UniqueFd socket) {
  VRNIC_ASSIGN_OR_RETURN(const bool ipv6, TcpSocket::CheckLent(socket.get()));
  if (host_ == nullptr) return Error(EBADF, "this client has had no event channel");
  {
    const CmHost::Hold hold(*host_);
    std::swap(ipv6 ? owner_.caller.tcp_ipv6 : owner_.caller.tcp_ipv4, socket);
  }
  TcpSocket::CloseLent(std::move(socket));
  return absl::OkStatus();
}

void CmChannels::CloseAll() {
  while (!channels_.empty()) Close(channels_.begin()->first).IgnoreError();
  TcpSocket::CloseLent(std::move(owner_.caller.tcp_ipv4));
  TcpSocket::CloseLent(std::move(owner_.caller.tcp_ipv6));
}

}  // namespace vrnic::daemon
