#include "bench/dialects.h"

#include <fmt/compile.h>

#include <charconv>
#include <vector>

namespace riomaster::bench {
namespace {

constexpr size_t kNone = std::string_view::npos;

uint64_t NumberAt(std::string_view text, size_t at) {
  uint64_t number = 0;
  std::from_chars(text.data() + at, text.data() + text.size(), number);
  return number;
}

void AppendPost(std::string_view path, std::string_view body, std::string& out) {
  out.append("POST ").append(path).append(" HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: ");
  out.append(fmt::format_int(body.size()).c_str()).append("\r\n\r\n").append(body);
}

bool IsWholeHttp(std::string_view in) {
  constexpr std::string_view kLength = "Content-Length: ";
  const size_t length = in.find(kLength);
  const size_t end = in.find("\r\n\r\n", length);
  return end != kNone && in.size() >= end + 4 + NumberAt(in, length + kLength.size());
}

class MasterDialect final : public Dialect {
 public:
  MasterDialect(uint64_t trainer, uint64_t max_tasks)
      : start_(fmt::format(R"({{"trainer":"load-{}",)", trainer)),
        ask_(start_ + fmt::format(R"("max_tasks":{},"finished":[)", max_tasks)) {}

  void Ask(std::string& out) override {
    AppendPost("/v1/GetTask", body_.assign(ask_).append(leases_).append("]}"), out);
    leases_.clear();
  }
  void Heartbeat(std::string& out) override {
    const std::string first = leases_.substr(0, leases_.find(','));
    AppendPost(
        "/v1/Heartbeat",
        start_ + R"("progress":[)" + (first.empty() ? "" : R"({"lease":)" + first + "}") + "]}",
        out);
  }
  std::optional<Reply> Parse(std::string_view in) override {
    if (!IsWholeHttp(in)) return std::nullopt;
    Reply reply{.error = !in.starts_with("HTTP/1.1 200") || in.rfind(R"("stale":[])") == kNone};
    constexpr std::string_view kLease = R"(lease":")";
    for (size_t at = in.find(kLease); at != kNone; at = in.find(kLease, at), ++reply.tasks) {
      at += kLease.size();
      leases_.append(reply.tasks > 0 ? "," : "")
          .append(in.substr(at - 1, in.find('"', at) - at + 2));
    }
    return reply;
  }

 private:
  std::string start_;
  std::string ask_;
  std::string body_;
  std::string leases_;
};

class RedisDialect final : public Dialect {
 public:
  explicit RedisDialect(uint64_t trainer)
      : read_(Command({"XREADGROUP", "GROUP", "g", fmt::format("load-{}", trainer), "COUNT", "1",
                       "STREAMS", "tasks", ">"})) {}

  void Ask(std::string& out) override {
    if (!id_.empty()) out.append("*4\r\n$4\r\nXACK\r\n$5\r\ntasks\r\n$1\r\ng\r\n").append(id_);
    out += read_;
  }
  std::optional<Reply> Parse(std::string_view in) override {
    if (in.ends_with("*-1\r\n") || (in.starts_with('-') && in.ends_with('\n')))
      return Reply{.error = true};
    if (!in.ends_with("}\r\n")) return std::nullopt;  // The task's JSON comes last.
    constexpr std::string_view kBeforeId = "tasks\r\n*1\r\n*2\r\n";
    const size_t id = in.find(kBeforeId) + kBeforeId.size();
    const bool acknowledged = id_.empty() || in.starts_with(":1");
    id_ = in.substr(id, in.find('*', id) - id);
    return Reply{1, !acknowledged};
  }

 private:
  static std::string Command(const std::vector<std::string>& words) {
    std::string command = fmt::format("*{}\r\n", words.size());
    for (const std::string& word : words)
      command += fmt::format("${}\r\n{}\r\n", word.size(), word);
    return command;
  }
  std::string read_;
  std::string id_;
};

class BeanstalkDialect final : public Dialect {
  void Ask(std::string& out) override {
    if (id_ != 0) out.append("delete ").append(fmt::format_int(id_).c_str()).append("\r\n");
    out += "reserve\r\n";
  }
  std::optional<Reply> Parse(std::string_view in) override {
    if (!in.ends_with("}\r\n")) return std::nullopt;
    constexpr std::string_view kReserved = "RESERVED ";
    const bool deleted = id_ == 0 || in.starts_with("DELETED");
    id_ = NumberAt(in, in.find(kReserved) + kReserved.size());
    return Reply{1, !deleted};
  }
  uint64_t id_ = 0;
};

class EtcdDialect final : public Dialect {
  void Ask(std::string& out) override {
    AppendPost("/v3/kv/put", R"({"key":"a2V5","value":"dmFsdWU="})", out);
  }
  std::optional<Reply> Parse(std::string_view in) override {
    if (!IsWholeHttp(in)) return std::nullopt;
    return Reply{1, !in.starts_with("HTTP/1.1 200")};
  }
};

}  // namespace

std::unique_ptr<Dialect> NewDialect(std::string_view kind, uint64_t trainer, uint64_t max_tasks) {
  if (kind == "master") return std::make_unique<MasterDialect>(trainer, max_tasks);
  if (kind == "redis") return std::make_unique<RedisDialect>(trainer);
  if (kind == "beanstalkd") return std::make_unique<BeanstalkDialect>();
  if (kind == "etcd") return std::make_unique<EtcdDialect>();
  return nullptr;
}

}  // namespace riomaster::bench
