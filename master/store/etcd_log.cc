#include "master/store/etcd_log.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/codec.h"

namespace riomaster {
namespace {

namespace json = boost::json;
using namespace std::chrono_literals;

constexpr uint64_t kLogVersion = 1;
constexpr size_t kPieceBytes = size_t{256} << 10;  // etcd takes 1.5 MiB in a request.
constexpr int kKeysPerPage = 256;
constexpr int kWholePiecesPerPage = 12;  // They fit in the 4 MiB that old gateways pass on.

// The value of one key. A write counts from the moment that its last piece is stored.
struct Piece {
  uint64_t version = kLogVersion;
  uint64_t sequence = 0;
  uint64_t first = 0;  // The sequence number of its write's first piece.
  bool last = false;
  bool snapshot = false;
  std::string bytes;
};
BOOST_DESCRIBE_STRUCT(Piece, (), (version, sequence, first, last, snapshot, bytes))

// Joins the pieces of whole writes, from the last snapshot on.
struct Assembly {
  void Add(const Piece& piece) {
    // Before the last snapshot there may be gaps: a late copy of a write can bring a key back.
    if (piece.sequence != last + 1) unbroken_from = piece.sequence;
    last = piece.sequence;
    if (piece.sequence == piece.first) write.clear();
    write += piece.bytes;
    if (!piece.last) return;
    if (piece.snapshot) {
      all.clear();
      snapshot = piece.first;
    }
    all += write;
    written = true;
  }
  bool whole() const { return written ? snapshot >= unbroken_from : unbroken_from == 1; }

  std::string all;
  std::string write;
  uint64_t last = 0;
  uint64_t snapshot = 0;
  uint64_t unbroken_from = 1;
  bool written = false;
};

}  // namespace

std::string EtcdLog::KeyOf(uint64_t sequence) const {
  return fmt::format("{}log/{:016x}", prefix_, sequence);
}

StatusOr<json::value> EtcdLog::CallWithRetry(std::string_view path, const json::value& request) {
  for (auto timeout = timeout_;; timeout += timeout_) {
    StatusOr<json::value> reply = gateway_.Call(path, request, timeout, give_up_);
    if (!absl::IsUnavailable(reply.status()) || !Sleep(50ms, give_up_).ok()) return reply;
  }
}

StatusOr<std::string> EtcdLog::Load() {
  const auto damaged = [&](std::string_view why) {
    return absl::DataLossError(
        fmt::format("the state under {} in etcd is damaged: {}. It is left as it is; use another "
                    "--job_id and Restore a checkpoint",
                    prefix_, why));
  };
  Assembly assembly;
  json::object range{{"range_end", Base64(prefix_ + "log0")}};
  int limit = kKeysPerPage;
  for (bool more = true; more;) {
    range["key"] = Base64(KeyOf(assembly.last + 1));
    range["limit"] = limit;
    const StatusOr<json::value> reply = CallWithRetry("/v3/kv/range", range);
    if (reply.status().code() == kReplyTooLarge && limit > 1) {
      limit = std::min(limit / 2, kWholePiecesPerPage);
      continue;
    }
    if (absl::IsOutOfRange(reply.status()) && Sleep(50ms, give_up_).ok()) return Load();
    RIO_ASSIGN_OR_RETURN(const json::value page, reply);
    range.emplace("revision", TextAt(page, "/header/revision"));
    more = FlagAt(page, "/more");
    size_t page_bytes = 0;
    for (int i = 0; i < limit; ++i) {
      const std::string key = BytesAt(page, fmt::format("/kvs/{}/key", i));
      if (key.empty()) break;
      const std::string sealed = BytesAt(page, fmt::format("/kvs/{}/value", i));
      const StatusOr<std::string_view> bytes = Unseal(sealed);
      if (!bytes.ok()) return damaged(key + ": " + Message(bytes.status()));
      const StatusOr<Piece> piece = Decode<Piece>(*bytes);
      if (!piece.ok() || piece->version != kLogVersion) {
        return absl::FailedPreconditionError(fmt::format(
            "the state under {} in etcd has a newer format: use a newer release", prefix_));
      }
      if (KeyOf(piece->sequence) != key) return damaged(key + " holds another key's value");
      assembly.Add(*piece);
      page_bytes += sealed.size();
    }
    if (page_bytes < kPieceBytes) limit = kKeysPerPage;  // The large ones are past.
  }
  if (!assembly.whole())
    return damaged(fmt::format("what came before {} is missing", KeyOf(assembly.unbroken_from)));
  last_ = assembly.last;
  has_snapshot_ = assembly.written;
  return std::move(assembly.all);
}

Status EtcdLog::Write(std::string_view bytes, bool snapshot, const std::string& leader_revision) {
  Piece piece{.first = last_ + 1, .snapshot = snapshot || !has_snapshot_};
  while (!piece.last) {
    piece.sequence = last_ + 1;
    piece.bytes = bytes.substr(0, kPieceBytes);
    bytes.remove_prefix(piece.bytes.size());
    piece.last = bytes.empty();
    const std::string key = KeyOf(piece.sequence);
    const std::string value = Base64(Seal(Encode(piece)));
    json::array success;
    success.push_back(
        json::object{{"request_put", json::object{{"key", Base64(key)}, {"value", value}}}});
    if (piece.last && piece.snapshot) {
      success.push_back(json::object{
          {"request_delete_range",
           json::object{{"key", Base64(KeyOf(0))}, {"range_end", Base64(KeyOf(piece.first))}}}});
    }
    RIO_ASSIGN_OR_RETURN(
        const json::value reply,
        CallWithRetry(
            "/v3/kv/txn",
            json::object{{"compare", json::array{CreatedAt(LeaderKey(prefix_), leader_revision),
                                                 CreatedAt(key, "0")}},
                         {"success", std::move(success)},
                         {"failure", json::array{RangeOf(LeaderKey(prefix_)), RangeOf(key)}}}));
    // A try whose reply was lost may have stored it.
    const bool stored_before =
        TextAt(reply, "/responses/0/response_range/kvs/0/create_revision") == leader_revision &&
        TextAt(reply, "/responses/1/response_range/kvs/0/value") == value;
    if (!FlagAt(reply, "/succeeded") && !stored_before) {
      return absl::UnavailableError("etcd has refused a write, since this master no longer leads");
    }
    ++last_;
  }
  has_snapshot_ = true;
  return {};
}

}  // namespace riomaster
