#pragma once

#include <fmt/format.h>

#include <boost/asio/ssl/context.hpp>
#include <filesystem>

#include "io/http/http_client.h"

namespace riomaster {

// Errors name the file at fault, and never its contents.
inline StatusOr<boost::asio::ssl::context> MakeTlsContext(boost::asio::ssl::context::method side,
                                                          const TlsFiles& files) {
  using boost::asio::ssl::context;
  context tls(side);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  // An encrypted key is an error, not a prompt.
  tls.set_password_callback(
      [](size_t /*most*/, context::password_purpose /*why*/) { return std::string(); });
  std::string loading;
  try {
    if (loading = files.ca; !loading.empty()) tls.load_verify_file(loading);
    if (loading = files.cert; !loading.empty()) tls.use_certificate_chain_file(loading);
    if (loading = files.key; !loading.empty()) tls.use_private_key_file(loading, context::pem);
  } catch (const boost::system::system_error& error) {
    std::error_code ignored;
    return absl::InvalidArgumentError(fmt::format("cannot use {} for TLS: {}", loading,
                                                  std::filesystem::exists(loading, ignored)
                                                      ? error.code().message()
                                                      : "there is no such file"));
  }
  if (files.cert.empty() != files.key.empty() ||
      (!files.key.empty() && SSL_CTX_check_private_key(tls.native_handle()) != 1)) {
    return absl::InvalidArgumentError(
        "TLS needs both a certificate and the key that belongs to it");
  }
  return tls;
}

}  // namespace riomaster
