#include "riomaster/reader.h"

#include <fmt/format.h>

#include "io/environment.h"
#include "recordio/detect/recognise.h"
#include "recordio/row_reader.h"

namespace riomaster::recordio {

struct Reader::State {
  File file;
  const Format* format;
  std::shared_ptr<const RowReader> rows;
  std::unique_ptr<BlockDecoder> decoder;
  uint64_t next_index = 0;
  uint64_t good_records = 0;
};

Reader::Reader(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader::~Reader() = default;

StatusOr<Reader> Reader::Open(const std::string& path, const ReaderOptions& options) {
  if (IsUrl(path)) NoteEnvironment();
  RIO_ASSIGN_OR_RETURN(File file, File::Open(path));
  RIO_ASSIGN_OR_RETURN(const Recognised found, Recognise(file, options.format));
  RIO_RETURN_IF_ERROR(WithContext(path, CheckRowReader(*found.format, options.rows.get())));
  auto state = std::make_unique<State>(State{std::move(file), found.format, options.rows});
  if (!found.format->traits().columnar) state->file.WillRead(0, state->file.size());
  state->decoder = found.format->NewDecoder(
      state->file,
      {.variant = found.variant, .length = state->file.size(), .rows = options.rows.get()});
  return Reader(std::move(state));
}

std::string_view Reader::format() const { return state_->format->name(); }

StatusOr<bool> Reader::Next(Block& block) {
  State& state = *state_;
  block.Clear();
  while (state.decoder) {
    const StatusOr<bool> more = state.decoder->Next(block);
    if (!more.value_or(false)) state.decoder.reset();
    if (!state.file.fault().ok()) break;
    block.first_index = state.next_index;
    state.next_index += block.positions();
    if (const Status& error = more.ok() ? block.damage : more.status(); !error.ok()) {
      return Status(error.code(),
                    fmt::format("{}: {} ({} good records come before)", state.file.path(),
                                Message(error), state.good_records));
    }
    state.good_records += block.records.size();
    if (!block.records.empty()) return true;
  }
  if (state.file.fault().ok()) return false;
  block.Clear();
  return WithContext(state.file.path(), state.file.fault());
}

}  // namespace riomaster::recordio
