// usage: count_records URL

#include <riomaster/client.h>

#include <iostream>

namespace rio = riomaster;

rio::Status CountRecords(const std::string& url) {
  RIO_ASSIGN_OR_RETURN(rio::Client client, rio::Client::Create({.master = url}));
  RIO_ASSIGN_OR_RETURN(rio::Stream stream, client.Read());
  uint64_t records = 0;
  uint64_t bytes = 0;
  while (true) {
    RIO_ASSIGN_OR_RETURN(const rio::Step step, stream.Next());
    if (step == rio::Step::kEnd) break;
    ++records;
    bytes += stream.record().size();
  }
  std::cout << records << " records, " << bytes << " bytes\n";
  return client.Close();
}

int main(int argc, char** argv) {
  const rio::Status status = CountRecords(argc > 1 ? argv[1] : "http://127.0.0.1:8080");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
