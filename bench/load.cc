// Plays many trainers against a server on loopback for a given time, and prints what it saw as
// JSON.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/descriptor.h"
#include "bench/dialects.h"
#include "bench/usage.h"
#include "cmd/flags.h"
#include "cmd/program.h"

namespace riomaster::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Settings {
  std::string kind = "master";
  uint64_t port = 8080;
  uint64_t connections = 64;
  uint64_t max_tasks = 1;
  uint64_t rate = 0;
  uint64_t server_pid = 0;
  bool heartbeats = false;
  std::chrono::milliseconds time = 2s;
};

class Load {
 public:
  explicit Load(Settings settings)
      : settings_(std::move(settings)), trainers_(settings_.connections) {}

  Status Connect() {
    const sockaddr_in address{AF_INET, htons(settings_.port), {htonl(INADDR_LOOPBACK)}};
    for (Trainer& trainer : trainers_) {
      trainer.dialect = NewDialect(settings_.kind, idle_.size(), settings_.max_tasks);
      if (!trainer.dialect) return absl::InvalidArgumentError("unknown --kind");
      trainer.socket = Descriptor(::socket(AF_INET, SOCK_STREAM, 0));
      const int fd = trainer.socket.get();
      const int yes = 1;
      epoll_event event{EPOLLIN, {&trainer}};
      if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
          ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) != 0 ||
          ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
        return ErrnoError(absl::StatusCode::kUnavailable, "cannot connect");
      }
      idle_.push_back(&trainer);
    }
    return {};
  }

  // With a rate, each request has its appointed time, and its latency counts from then.
  Status Run(Clock::duration time) {
    tasks_ = errors_ = 0;
    latencies_.clear();
    const Usage server(static_cast<pid_t>(settings_.server_pid));
    Clock::duration idle{};
    const Clock::time_point start = Clock::now();
    const auto gap = settings_.rate == 0
                         ? 0ns
                         : std::chrono::nanoseconds(1s) / static_cast<int64_t>(settings_.rate);
    Clock::time_point due = start;
    std::array<epoll_event, 256> events;
    for (now_ = start; now_ - start < time;) {
      while (!idle_.empty() && due <= now_) {
        if (!Send(*idle_.front(), gap == 0ns ? now_ : due)) due += gap;
        idle_.pop_front();
      }
      // Spinning here would take time from the disk's thread on a virtual machine's host.
      const Clock::time_point asked = Clock::now();
      const int count =
          ::epoll_wait(poller_.get(), events.data(), events.size(), gap == 0ns ? 100 : 0);
      now_ = Clock::now();
      if (gap == 0ns || count == 0) idle += now_ - asked;
      for (int i = 0; i < count; ++i) {
        RIO_RETURN_IF_ERROR(Receive(*static_cast<Trainer*>(events[i].data.ptr)));
      }
    }
    seconds_ = std::chrono::duration<double>(now_ - start).count();
    busy_ = 1 - std::chrono::duration<double>(idle).count() / seconds_;
    server_seconds_ = server.CpuSeconds();
    instructions_ = server.Instructions();
    return {};
  }

  void Print() {
    std::ranges::sort(latencies_);
    const auto ms = [&](size_t percent) {
      return latencies_.empty() ? 0 : latencies_[(latencies_.size() - 1) * percent / 100];
    };
    const auto tasks = static_cast<double>(std::max<uint64_t>(tasks_, 1));
    fmt::print(R"({{"tasks":{},"rate":{},"p50_ms":{},"p99_ms":{},"max_ms":{},"errors":{},)", tasks_,
               tasks / seconds_, ms(50), ms(99), ms(100), errors_);
    if (instructions_) fmt::print(R"("instructions":{},)", *instructions_ / tasks);
    fmt::print(R"("cpu_us":{},"server_busy":{},"generator_busy":{}}})"
               "\n",
               1e6 * server_seconds_ / tasks, server_seconds_ / seconds_, busy_);
  }

 private:
  struct Trainer {
    Descriptor socket;
    std::unique_ptr<Dialect> dialect;
    std::string in;
    Clock::time_point asked;
    Clock::time_point beat;
  };

  // Returns whether it was a heartbeat.
  bool Send(Trainer& trainer, Clock::time_point due) {
    const bool beats = settings_.heartbeats && now_ - trainer.beat >= 1s;
    // Spread over the second, as in a fleet.
    if (beats)
      trainer.beat = trainer.beat == Clock::time_point()
                         ? now_ - 1ms * ((&trainer - trainers_.data()) % 1000)
                         : now_;
    out_.clear();
    beats ? trainer.dialect->Heartbeat(out_) : trainer.dialect->Ask(out_);
    trainer.asked = due;
    if (::send(trainer.socket.get(), out_.data(), out_.size(), 0) != std::ssize(out_)) ++errors_;
    return beats;
  }

  Status Receive(Trainer& trainer) {
    const ssize_t got = ::recv(trainer.socket.get(), buffer_.data(), buffer_.size(), 0);
    if (got <= 0) return absl::UnavailableError("the server closed a connection");
    const auto reply = trainer.dialect->Parse(trainer.in.append(buffer_.data(), got));
    if (!reply) return {};
    trainer.in.clear();
    tasks_ += reply->tasks;
    errors_ += reply->error ? 1 : 0;
    now_ = Clock::now();
    latencies_.push_back(std::chrono::duration<float, std::milli>(now_ - trainer.asked).count());
    if (settings_.rate == 0) {
      Send(trainer, now_);
    } else {
      idle_.push_back(&trainer);
    }
    return {};
  }

  const Settings settings_;
  Descriptor poller_{::epoll_create1(0)};
  std::vector<Trainer> trainers_;
  std::deque<Trainer*> idle_;
  std::string out_;
  std::array<char, 65536> buffer_;
  Clock::time_point now_;
  std::vector<float> latencies_;
  uint64_t tasks_ = 0;
  uint64_t errors_ = 0;
  double seconds_ = 0;
  double busy_ = 0;
  double server_seconds_ = 0;
  std::optional<double> instructions_;
};

Status Generate(Arguments arguments) {
  Settings s;
  std::chrono::milliseconds warm_up = 200ms;
  const Command command{
      "[flags]",
      {{"kind", "NAME", "master, redis, beanstalkd or etcd (master)", Text(s.kind)},
       {"port", "N", "on loopback (8080)", Number(s.port, 1, 65535)},
       {"connections", "N", "one for each trainer (64)", Number(s.connections, 1, 100000)},
       {"max_tasks", "N", "in each request to a master (1)", Number(s.max_tasks, 1, 4096)},
       {"rate", "N", "requests for tasks per second (as many as possible)",
        Number(s.rate, 0, 10000000)},
       {"server_pid", "N", "whose CPU time and instructions to count (this process)",
        Number(s.server_pid, 0, 1 << 30)},
       {"heartbeats", "", "each trainer also sends one per second", Switch(s.heartbeats)},
       {"warm_up", "TIME", "not counted (200ms)", Period(warm_up)},
       {"time", "TIME", "counted (2s)", Period(s.time)}}};
  RIO_RETURN_IF_ERROR(ParseFlags(command, arguments).status());
  Load load(s);
  RIO_RETURN_IF_ERROR(load.Connect());
  RIO_RETURN_IF_ERROR(load.Run(warm_up));
  RIO_RETURN_IF_ERROR(load.Run(s.time));
  load.Print();
  return {};
}

}  // namespace
}  // namespace riomaster::bench

int main(int argc, char** argv) {
  return riomaster::RunProgram("bench_load", argc, argv, riomaster::bench::Generate);
}
