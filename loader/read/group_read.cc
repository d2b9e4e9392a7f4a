#include "loader/read/group_read.h"

#include <algorithm>

namespace riomaster {

Status GroupRead::Fill(Arena& arena, const Interrupted& cancelled) {
  const Run all = view->groups.RecordsOf(number);
  RIO_ASSIGN_OR_RETURN(numbers, ReadNumbersOf(view->numbers.get(), all));
  items = Regroup(view->rule, numbers, shuffle_key);
  if (items.size() != view->groups.ItemsOf(number).size())
    return absl::DataLossError("the measures are damaged: run `riomaster cache --clear`");
  auto file = std::make_shared<const LaneBatch::Contents::File>(like);
  if (!cursor) {
    neighbours = {{all.size(), file, all.end}};
    return {};
  }
  records.reserve(all.size());
  while (records.size() < all.size()) {
    RIO_ASSIGN_OR_RETURN(const RecordCursor::Some some,
                         cursor->Read({all.begin + records.size(), all.end}, cancelled));
    size_t bytes = 0;
    for (const std::string_view record : some.records) bytes += record.size();
    RIO_ASSIGN_OR_RETURN(memory.emplace_back(), arena.Allocate(bytes));
    for (char* at = memory.back().get(); const std::string_view record : some.records) {
      records.emplace_back(at, record.size());
      at = std::ranges::copy(record, at).out;
    }
    records.resize(records.size() + some.lost);
    if (file->path != some.span->path) {
      file = std::make_shared<const LaneBatch::Contents::File>(LaneBatch::Contents::File{
          some.span->path, some.span->format, like.source, like.pass, like.key});
    }
    neighbours.push_back({records.size(), file, some.first_index + some.size(), some.damage});
  }
  if (!cursor->inside_chunk()) cursor.reset();
  return {};
}

}  // namespace riomaster
