#include "clients/cli/connection.h"

#include <grpc/support/log.h>

#include "proto/ipc/file.h"
#include "proto/ipc/status.h"
#include "proto/ipc/token.h"

namespace vrnic::cli {
namespace {

// It has no flag, since every user can read a command line.
constexpr char kTokenVariable[] = "VRNIC_TOKEN";

v1::Remote remote_daemon;
std::string token_file;

}  // namespace

void AddServerOptions(CLI::App& app) {
  const auto add = [&](const char* flag, const char* type, const char* variable, std::string& value,
                       const char* description) {
    app.add_option(flag, value, description)
        ->type_name(type)
        ->envname(variable)
        ->group("Remote control");
  };
  add("--server", "HOST:PORT", kServerVariable, remote_daemon.address,
      "The daemon's --listen address");
  add("--tls-ca", "FILE", "VRNIC_TLS_CA", remote_daemon.tls_ca, "Who signed its certificate");
  add("--tls-cert", "FILE", "VRNIC_TLS_CERT", remote_daemon.tls_cert, "Your certificate");
  add("--tls-key", "FILE", "VRNIC_TLS_KEY", remote_daemon.tls_key, "That certificate's key");
  add("--token-file", "FILE", "VRNIC_TOKEN_FILE", token_file, "Your token; or set VRNIC_TOKEN");
}

const std::string& RemoteServer() { return remote_daemon.address; }

absl::StatusOr<Admin> ConnectAdmin() {
  if (remote_daemon.address.empty()) return Admin::Connect();
  // gRPC would print a failed handshake, which the call's error reports too.
  if (getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
  if (!token_file.empty()) {
    VRNIC_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(token_file));
    VRNIC_ASSIGN_OR_RETURN(remote_daemon.token, ParseToken(text, token_file));
  } else if (const char* text = getenv(kTokenVariable); text != nullptr && *text != '\0') {
    VRNIC_ASSIGN_OR_RETURN(remote_daemon.token, ParseToken(text, kTokenVariable));
  }
  return Admin::Connect(remote_daemon);
}

}  // namespace vrnic::cli
