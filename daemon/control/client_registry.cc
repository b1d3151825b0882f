#include "daemon/control/client_registry.h"

#include <sys/random.h>

#include <algorithm>

#include "absl/strings/escaping.h"

namespace vrnic::daemon {
namespace {

std::string NewToken() {
  std::string secret(16, '\0');
  // A guessable token would hand over a client's memory, so there is no going on without one.
  if (TEMP_FAILURE_RETRY(getrandom(secret.data(), secret.size(), 0)) != std::ssize(secret)) abort();
  return absl::BytesToHexString(secret);
}

}  // namespace

ClientRegistry::Entry ClientRegistry::Add(ClientIdentity identity,
                                          std::shared_ptr<ClientMemory> memory, int connection) {
  const std::lock_guard lock(mutex_);
  identity.id = ++clients_added_;
  identity.account->SetQuotas(quotas_);
  Entry entry{NewToken(), std::make_shared<Client>(std::move(identity), std::move(memory),
                                                   connection, inventory_, observatory_)};
  clients_[entry.token] = entry.client;
  return entry;
}

void ClientRegistry::Remove(const Entry& entry) {
  entry.client->End();
  const std::lock_guard lock(mutex_);
  clients_.erase(entry.token);
  removed_.notify_all();
  if (clients_.empty()) on_empty_();
}

bool ClientRegistry::Disconnect(Client& client) {
  client.HangUp();
  std::unique_lock lock(mutex_);
  return removed_.wait_for(lock, std::chrono::seconds(10), [&] {
    return std::ranges::none_of(clients_,
                                [&](const auto& each) { return each.second.get() == &client; });
  });
}

void ClientRegistry::SetQuotas(const Quotas& quotas) {
  const std::lock_guard lock(mutex_);
  quotas_ = quotas;
  for (const auto& [token, client] : clients_) client->account().SetQuotas(quotas);
}

std::shared_ptr<Client> ClientRegistry::Find(const std::string& token) const {
  const std::lock_guard lock(mutex_);
  const auto found = clients_.find(token);
  return found == clients_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Client>> ClientRegistry::All() const {
  std::vector<std::shared_ptr<Client>> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [token, client] : clients_) all.push_back(client);
  std::ranges::sort(all, {}, [](const auto& client) { return client->identity().id; });
  return all;
}

}  // namespace vrnic::daemon
