#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/control/client.h"
#include "daemon/control/verb_times.h"

namespace vrnic::daemon {

// The attached clients, by the tokens that their calls carry. Safe to use from any thread.
class ClientRegistry {
 public:
  struct Entry {
    std::string token;
    std::shared_ptr<Client> client;
  };

  // `on_empty` is called whenever the last client has gone.
  ClientRegistry(Inventory& inventory, Observatory& observatory, std::function<void()> on_empty)
      : inventory_(inventory), observatory_(observatory), on_empty_(std::move(on_empty)) {}

  // The client has joined its namespace already. Its id is chosen here.
  Entry Add(ClientIdentity identity, std::shared_ptr<ClientMemory> memory, int connection);
  // Frees all that the client owned.
  void Remove(const Entry& entry);
  // Has a client removed, and waits a while for that. False if it is stuck.
  bool Disconnect(Client& client);
  // For every client, now and to come.
  void SetQuotas(const Quotas& quotas);

  // Null for a token that is unknown, or whose client has gone.
  std::shared_ptr<Client> Find(const std::string& token) const;
  // By rising id.
  std::vector<std::shared_ptr<Client>> All() const;

  Observatory& observatory() const { return observatory_; }
  VerbTimes& verb_times() { return verb_times_; }
  const VerbTimes& verb_times() const { return verb_times_; }

 private:
  Inventory& inventory_;
  Observatory& observatory_;
  std::function<void()> on_empty_;
  VerbTimes verb_times_;

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Client>> clients_;
  std::condition_variable removed_;
  uint32_t clients_added_ = 0;
  Quotas quotas_;
};

}  // namespace vrnic::daemon
