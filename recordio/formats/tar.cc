// A tar archive as webdataset reads it: a record is the adjacent members that have one key.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "base/checksum.h"
#include "base/text.h"
#include "recordio/formats/split_decoder.h"
#include "recordio/formats/tar_member.h"

namespace riomaster::recordio {
namespace {

constexpr RecordLimit kSampleLimit{"sample", kMaxChunkBytes};
constexpr std::string_view kKeyField = "__key__";
constexpr std::string_view kArchiveIsCut = "the archive is cut short";

// Finds the usual ways in which `tar` leaves a sample without one of its fields.
class HalfSamples {
 public:
  // A key may come again as a new sample, but not with none of the fields that it had.
  std::optional<std::string> Check(const std::string& key, const std::vector<std::string>& names) {
    uint64_t fields = 0;
    for (const std::string& name : names) {
      const auto bit =
          bits_.size() < 64 ? bits_.try_emplace(name, bits_.size()).first : bits_.find(name);
      fields |= bit == bits_.end() ? UINT64_MAX : uint64_t{1} << bit->second;
    }
    if (fields_.size() == kMostKeys) fields_.clear();
    if ((fields_.try_emplace(std::hash<std::string>()(key), fields).first->second & fields) != 0)
      return std::nullopt;
    return fmt::format(
        R"(the files of "{}" are not next to each other, so they would be halves of a sample: `tar --sort=name` keeps them together)",
        Printable(Shorten(key, 200)));
  }

  static std::optional<std::string> Check(TarMember member) {
    member.regular = member.link;
    if (!FieldOf(member)) return std::nullopt;
    return fmt::format(
        R"("{}" is a link, so its sample would lack it: `tar --dereference --hard-dereference` stores the data)",
        Printable(Shorten(member.path, 200)));
  }

 private:
  static constexpr size_t kMostKeys = size_t{1} << 21;
  std::map<std::string, size_t> bits_;
  std::unordered_map<uint64_t, uint64_t> fields_;  // By a hash of the key.
};

// The sample whose members are being met.
class OpenSample {
 public:
  bool open() const { return !names_.empty(); }
  bool EndsBefore(const TarMember& member, const std::optional<SampleField>& field) const {
    return open() && (member.ends_archive || (field && field->key != key_));
  }

  void Add(SampleField field, uint64_t member_begin, uint64_t member_end) {
    if (!open()) {
      key_ = field.key;
      begin = member_begin;
    }
    if (field.name == kKeyField) names_.push_back(field.name);  // Every sample has that already.
    names_.push_back(std::move(field.name));
    end = member_end;
  }

  std::optional<std::string> CheckWhole(HalfSamples& halves) const {
    return halves.Check(key_, names_);
  }

  // Says what is wrong with it, if anything.
  std::optional<std::string> Close() {
    if (names_.size() > 2) std::ranges::sort(names_);
    std::optional<std::string> fault;
    if (const auto twice = std::ranges::adjacent_find(names_); twice != names_.end()) {
      fault = fmt::format(R"(the sample "{}" has the field "{}" twice)",
                          Printable(Shorten(key_, 200)), Printable(Shorten(*twice, 200)));
    }
    names_.clear();
    return fault;
  }

  uint64_t digest() const { return (end - begin) << 32 | Crc32c(key_); }

  uint64_t begin = 0;
  uint64_t end = 0;

 private:
  std::string key_;
  std::vector<std::string> names_;
};

// `ended` is the sample that ends before `member`, or null.
std::optional<std::string> CheckHalves(const TarMember& member, const OpenSample* ended,
                                       HalfSamples& halves) {
  if (member.link) return HalfSamples::Check(member);
  return ended == nullptr ? std::nullopt : ended->CheckWhole(halves);
}

// What follows the last member. Other readers stop at a block of zeros, and so miss the rest of an
// archive that is joined to another, or partly zeroed.
class Trailer {
 public:
  bool begun() const { return zeros_ > 0; }

  // `bytes` lie `ahead` of the stream.
  Status Add(const ByteStream& stream, std::string_view bytes, size_t ahead, bool last) {
    if (const size_t data = bytes.find_first_not_of('\0'); data != std::string_view::npos) {
      return stream.Damage(
          "data follows the end of the archive, so it is damaged or was joined with `cat`; "
          "`tar --concatenate` joins archives",
          ahead + data);
    }
    zeros_ += bytes.size();
    // Writers add two blocks, and fill up to a multiple of 10 KiB or of some power of two.
    constexpr uint64_t kEnd = 2 * kTarBlockBytes;
    const uint64_t size = stream.offset() + ahead + bytes.size();
    const bool is_padding =
        zeros_ <= kMaxPaddingBytes &&
        (!last || zeros_ < kEnd + 10240 || size % std::bit_ceil(zeros_ - kEnd + 1) == 0);
    if (is_padding) return {};
    return stream.Damage("the rest is zeros, as in a copy that is not finished",
                         ahead + bytes.size() - zeros_);
  }

 private:
  static constexpr uint64_t kMaxPaddingBytes = uint64_t{4} << 20;
  uint64_t zeros_ = 0;
};

class SampleSplitter final : public Splitter {
 public:
  // An indexed chunk ends where the next one starts, with no trailer.
  explicit SampleSplitter(const DecodeRange& range)
      : is_chunk_(range.records && range.variant.empty()), is_indexed_(range.records.has_value()) {}

  StatusOr<size_t> Split(const ByteStream& stream, std::string_view bytes, bool last,
                         Block& block) override {
    if (trailer_.begun()) return SplitTrailer(stream, bytes, 0, last);
    OpenSample sample;
    size_t used = 0;
    for (size_t at = 0;; at += member_.stored_bytes()) {
      const Status parsed = ParseTarMember(bytes.substr(at), member_);
      member_.ends_archive |= is_chunk_ && at == bytes.size();
      std::optional<SampleField> field = FieldOf(member_);
      const bool ends = sample.EndsBefore(member_, field);
      if (const auto half =
              is_indexed_ ? std::nullopt : CheckHalves(member_, ends ? &sample : nullptr, halves_))
        return used > 0 ? StatusOr<size_t>(used) : stream.Damage(*half, at);
      if (ends) {
        if (const auto fault = sample.Close()) {
          if (used == 0) block.Lose(1, stream.Damage(*fault, sample.begin));
          return used == 0 ? at : used;
        }
        block.records.push_back(bytes.substr(sample.begin, sample.end - sample.begin));
        used = at;
      }
      if (member_.ends_archive) {
        if (is_chunk_) return bytes.size();
        return used > 0 ? used : SplitTrailer(stream, bytes, at, last);
      }
      if (parsed.ok() && member_.stored_bytes() <= bytes.size() - at) {
        if (field) sample.Add(*std::move(field), at, at + member_.stored_bytes());
        continue;
      }
      if (used > 0) return used;
      if (!parsed.ok()) return stream.Damage(Message(parsed), at);
      if (last) return stream.Damage(kArchiveIsCut, at);
      if (member_.data_bytes > kSampleLimit.bytes) return kSampleLimit.Passed(stream, at);
      return 0;
    }
  }

 private:
  StatusOr<size_t> SplitTrailer(const ByteStream& stream, std::string_view bytes, size_t at,
                                bool last) {
    RIO_RETURN_IF_ERROR(trailer_.Add(stream, bytes.substr(at), at, last));
    return bytes.size();
  }

  const bool is_chunk_;
  const bool is_indexed_;  // And so checked.
  HalfSamples halves_;
  Trailer trailer_;
  TarMember member_;
};

Status PeekMember(ByteStream& stream, TarMember& member) {
  for (size_t wanted = kTarBlockBytes;; wanted = std::max(member.header_bytes, 2 * wanted)) {
    const auto [bytes, last, failure] = stream.PeekAhead(wanted);
    if (const Status parsed = ParseTarMember(bytes, member); !parsed.ok())
      return stream.Damage(Message(parsed));
    if (member.header_bytes <= bytes.size()) return {};
    RIO_RETURN_IF_ERROR(failure);
    if (last) return stream.Damage(kArchiveIsCut);
  }
}

class Tar final : public Format {
  std::string_view name() const override { return "tar"; }
  Traits traits() const override { return {.kind = Kind::kSample, .decodes_in_place = true}; }

  // Of a plain archive, only the headers are read.
  Status Index(const File& file, IndexBuilder& builder) const override {
    SplitIndexer indexer(file, builder);
    ByteStream& stream = indexer.stream();
    OpenSample sample;
    HalfSamples halves;
    for (TarMember member;;) {
      const uint64_t offset = stream.offset();
      RIO_RETURN_IF_ERROR(PeekMember(stream, member));
      std::optional<SampleField> field = FieldOf(member);
      const bool ends = sample.EndsBefore(member, field);
      if (const auto half = CheckHalves(member, ends ? &sample : nullptr, halves))
        return stream.Damage(*half);
      if (ends)
        RIO_RETURN_IF_ERROR(indexer.Add(sample.begin, sample.digest(), sample.Close().has_value()));
      if (member.ends_archive) break;
      const uint64_t end = offset + member.stored_bytes();
      if (field) sample.Add(*std::move(field), offset, end);
      if (end - sample.begin > kSampleLimit.bytes)
        return kSampleLimit.Passed(stream, sample.begin - offset);
      RIO_RETURN_IF_ERROR(stream.Skip(end - offset).status());
      if (stream.offset() < end) return stream.Damage(kArchiveIsCut, offset - stream.offset());
    }
    for (Trailer trailer;;) {
      const auto [bytes, last, failure] = stream.PeekAhead(kBlockBytes);
      RIO_RETURN_IF_ERROR(failure);
      RIO_RETURN_IF_ERROR(trailer.Add(stream, bytes, 0, last));
      RIO_RETURN_IF_ERROR(stream.Skip(bytes.size()).status());
      if (last) break;
    }
    indexer.Finish();
    return {};
  }

  std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                           const DecodeRange& range) const override {
    return NewSplitDecoder(file, range, std::make_unique<SampleSplitter>(range), kSampleLimit);
  }
};

}  // namespace

const Format& TarFormat() {
  static const Tar format;
  return format;
}

}  // namespace riomaster::recordio
