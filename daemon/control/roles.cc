#include "daemon/control/roles.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/control/log.h"
#include "proto/ipc/token.h"

namespace vrnic::daemon {
namespace {

struct Permission {
  std::string_view calls;  // One method, or with a final slash a whole service.
  Role least;
};

// Every other call needs kAdmin. Nothing here may change the daemon, or show a memory key, a
// client's virtual address or its data.
constexpr Permission kPermissions[] = {
    {"/grpc.health.v1.Health/", Role::kNobody},
    {"/grpc.reflection.v1.ServerReflection/", Role::kClient},
    {"/grpc.reflection.v1alpha.ServerReflection/", Role::kClient},
    // These three also need the token of an attached client, and reach only what it owns.
    {"/vrnic.v1.Verbs/", Role::kClient},
    {"/vrnic.v1.ConnectionManager/", Role::kClient},
    {"/vrnic.v1.Relay/", Role::kClient},
    {"/vrnic.v1.Admin/GetServer", Role::kClient},
    {"/vrnic.v1.Admin/ListModels", Role::kClient},
    {"/vrnic.v1.Admin/GetStatistics", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListClients", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListCqs", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListDevices", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListFlows", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListQps", Role::kReadOnly},
    {"/vrnic.v1.Admin/ListSrqs", Role::kReadOnly},
    {"/vrnic.v1.Faults/ListFaults", Role::kReadOnly},
};

Role RoleNeededFor(std::string_view method) {
  for (const auto& [calls, least] : kPermissions) {
    if (calls.ends_with('/') ? method.starts_with(calls) : method == calls) return least;
  }
  return Role::kAdmin;
}

bool ShowsToken(const std::string& authorization, const std::string& token) {
  constexpr size_t kStart = sizeof kBearerPrefix - 1;
  return !token.empty() && absl::StartsWithIgnoreCase(authorization, kBearerPrefix) &&
         authorization.size() == kStart + token.size() &&
         CRYPTO_memcmp(authorization.data() + kStart, token.data(), token.size()) == 0;
}

class Gate final : public grpc::AuthMetadataProcessor {
 public:
  Gate(Role everyone, std::vector<Credential> credentials)
      : everyone_(everyone), credentials_(std::move(credentials)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* connection,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto value_of = [&](const char* key) {
      const auto found = metadata.find(key);
      return found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
    };
    const std::string method = value_of(":path");
    const Role needed = RoleNeededFor(method);
    if (everyone_ >= needed) return grpc::Status::OK;

    const std::string authorization = value_of(kAuthorizationMetadata);
    const auto names = connection->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME);
    const std::string name = names.empty() ? "" : std::string(names[0].data(), names[0].size());
    Role role = everyone_;
    for (const Credential& credential : credentials_) {
      if (ShowsToken(authorization, credential.token) ||
          (!name.empty() && name == credential.common_name)) {
        role = std::max(role, credential.role);
      }
    }
    if (role >= needed) return grpc::Status::OK;

    grpc::Status refusal = Refusal(role, !authorization.empty(), name);
    LogEvent(LogLevel::kWarning, "call_refused", refusal.error_message(), {{"method", method}});
    return refusal;
  }

 private:
  grpc::Status Refusal(Role role, bool has_token, const std::string& name) const {
    if (role == Role::kClient) {
      return {grpc::PERMISSION_DENIED,
              "only vrnicd's owner and the users in its sockets.admin_users may do this"};
    }
    if (role == Role::kReadOnly) {
      return {
          grpc::PERMISSION_DENIED,
          absl::StrCat(credentials_.empty() ? "a listener without credentials" : "this credential",
                       " is read-only; changes, memory keys and traffic need an admin one")};
    }
    if (has_token) return {grpc::UNAUTHENTICATED, "vrnicd does not know this token"};
    if (name.empty()) return {grpc::UNAUTHENTICATED, "vrnicd wants a token or a certificate"};
    return {grpc::PERMISSION_DENIED, "vrnicd has no role for the certificate of '" + name + "'"};
  }

  const Role everyone_;
  const std::vector<Credential> credentials_;
};

}  // namespace

std::shared_ptr<grpc::AuthMetadataProcessor> MakeGate(Role everyone,
                                                      std::vector<Credential> credentials) {
  return std::make_shared<Gate>(everyone, std::move(credentials));
}

}  // namespace vrnic::daemon
