riomaster_library(io
  SOURCES authorities.cc aws_account.cc aws_profile.cc credential_process.cc curl_connection.cc
          download.cc environment.cc file.cc http_client.cc object_url.cc objects.cc parallel.cc
          remote_file.cc s3_call.cc storage_refusal.cc storage_request.cc url.cc
  PUBLIC riomaster::base
  PRIVATE absl::cord absl::strings Boost::json CURL::libcurl fmt::fmt OpenSSL::SSL pugixml::pugixml
          Threads::Threads)
