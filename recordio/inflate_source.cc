#include "recordio/inflate_source.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>

namespace riomaster::recordio {
namespace {

constexpr size_t kStepBytes = size_t{128} << 10;

class InflateSource final : public Source {
 public:
  InflateSource(const File& file, Wrapper wrapper) : Source(0), input_(file), wrapper_(wrapper) {}

  Status Damage(std::string_view what, uint64_t ahead) const override {
    // What follows a break in the stream looks cut, so the break is the better explanation.
    if (!failure_.ok()) return failure_;
    return absl::DataLossError(
        fmt::format("offset {} after inflating: {}", offset() + ahead, what));
  }

 private:
  // Memory doubles only as fast as bytes turn up.
  size_t Plausible(size_t wanted) const override {
    return std::min<uint64_t>(wanted, std::max<uint64_t>(8 * kStepBytes, inflated_ - offset()));
  }

  // The bytes before a failure are delivered first, so that good records can be counted.
  StatusOr<size_t> Read(char* out, size_t size) override {
    size_t filled = 0;
    while (filled < size && !ended_ && failure_.ok()) failure_ = Step(out, size, filled);
    inflated_ += filled;
    if (filled == 0 && !failure_.ok()) return failure_;
    return filled;
  }

  StatusOr<uint64_t> Discard(uint64_t size) override {
    uint64_t done = 0;
    while (done < size && !ended_) {
      const size_t step = std::min<uint64_t>(size - done, kStepBytes);
      RIO_ASSIGN_OR_RETURN(const size_t got, Read(scratch_.Reserve(step), step));
      done += got;
    }
    return done;
  }

  Status Step(char* out, size_t size, size_t& filled) {
    // ISA-L mishandles a member's header that arrives in pieces, so a new member gets a full step.
    RIO_ASSIGN_OR_RETURN(std::string_view input, input_.Peek(in_member_ ? 1 : kStepBytes / 2));
    if (!in_member_) {
      ended_ = input.empty();
      if (ended_) return {};
      // Some writers pad a file with zeros.
      if (input[0] == 0)
        return input_.Skip(std::min(input.find_first_not_of('\0'), input.size())).status();
      isal_inflate_init(&state_);
      state_.crc_flag = wrapper_ == Wrapper::kGzip ? ISAL_GZIP : ISAL_ZLIB;
    }
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input.data()));
    state_.avail_in = input.size();
    state_.next_out = reinterpret_cast<uint8_t*>(out + filled);
    state_.avail_out = size - filled;
    const int result = isal_inflate(&state_);
    const size_t produced = size - filled - std::min<size_t>(state_.avail_out, size - filled);
    if (result == ISAL_INCORRECT_CHECKSUM) {
      filled += produced;  // Each record has its own checksum, which says whether it is good.
      return input_.Damage("the checksum of the compressed stream does not match");
    }
    if (result != ISAL_DECOMP_OK)
      return input_.Damage("the compressed stream is damaged after here");
    filled += produced;
    in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
    if (in_member_ && input.empty() && produced == 0) {
      return input_.Damage("the compressed stream is cut short");
    }
    RIO_RETURN_IF_ERROR(input_.Skip(input.size() - state_.avail_in).status());
    return state_.avail_in == 0 ? input_.Peek(kStepBytes).status() : Status();
  }

  FileSource input_;
  Wrapper wrapper_;
  inflate_state state_{};
  Buffer scratch_;
  uint64_t inflated_ = 0;
  bool in_member_ = false;
  bool ended_ = false;
  Status failure_;
};

}  // namespace

std::unique_ptr<Source> NewInflateSource(const File& file, Wrapper wrapper) {
  return std::make_unique<InflateSource>(file, wrapper);
}

}  // namespace riomaster::recordio
