#include "proto/rpc/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <memory>

#include "proto/ipc/file.h"
#include "proto/ipc/status.h"

namespace vrnic::v1 {
namespace {

// Null if the text has none, or one that needs a passphrase.
template <typename T>
std::shared_ptr<T> DecodePem(const std::string& text,
                             T* (*read)(BIO*, T**, pem_password_cb*, void*), void (*release)(T*)) {
  const std::shared_ptr<BIO> input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
                                   BIO_free);
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  std::shared_ptr<T> decoded(read(input.get(), nullptr, no_passphrase, nullptr), release);
  ERR_clear_error();
  return decoded;
}

}  // namespace

absl::StatusOr<std::string> ReadCertificates(const std::string& path) {
  VRNIC_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path));
  if (DecodePem(text, PEM_read_bio_X509, X509_free) != nullptr) return text;
  return Error(EINVAL, "%s has no certificate in PEM", path);
}

absl::StatusOr<std::string> ReadKey(const std::string& path, const std::string& certificates) {
  VRNIC_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path));
  const auto key = DecodePem(text, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) {
    return Error(EINVAL, "%s has no private key in PEM, or only one with a passphrase", path);
  }
  const auto certificate = DecodePem(certificates, PEM_read_bio_X509, X509_free);
  if (certificate != nullptr && X509_check_private_key(certificate.get(), key.get()) == 1) {
    return text;
  }
  ERR_clear_error();
  return Error(EINVAL, "%s is not the key of the certificate", path);
}

}  // namespace vrnic::v1
