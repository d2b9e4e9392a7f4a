#pragma once

#include <memory>
#include <string>
#include <vector>

#include "master/core/ledger/state.h"

namespace riomaster {

// A dataset with no bytes behind it. Each file is given as the records of its chunks, and is named
// after the number of its first record.
inline std::shared_ptr<const Dataset> FakeDataset(const std::vector<std::vector<uint64_t>>& files,
                                                  uint64_t chunk_per_task) {
  std::vector<DataFile> data;
  uint64_t before = 0;
  for (const std::vector<uint64_t>& chunks : files) {
    recordio::FileIndex index{.format = "paddle"};
    index.chunks.reserve(chunks.size());
    for (const uint64_t records : chunks) {
      index.chunks.push_back({index.size, index.records});
      index.size += 100;
      index.records += records;
    }
    data.push_back({"/" + std::to_string(before), std::move(index)});
    before += data.back().index.records;
  }
  return std::make_shared<const Dataset>(std::move(data), chunk_per_task);
}

// The changes in what a store holds, with `data` as each dataset's.
inline std::vector<Change> HistoryOf(std::string_view stored,
                                     const std::shared_ptr<const Dataset>& data) {
  std::vector<Change> history = DecodeChanges(stored).value();
  for (Change& change : history) {
    if (auto* added = std::get_if<DatasetAdded>(&change)) added->data = data;
  }
  return history;
}

// The numbers of the records that a reader of these spans of a FakeDataset would get.
inline std::vector<uint64_t> RecordsIn(const std::vector<recordio::Span>& spans, uint64_t skip,
                                       uint64_t count) {
  std::vector<uint64_t> numbers;
  for (const recordio::Span& span : spans) {
    const uint64_t first = std::stoull(span.path.substr(1)) + span.first_record;
    std::vector<uint32_t> order;
    if (span.shuffle_key) order = recordio::ShuffledOrder(*span.shuffle_key, span.records);
    for (uint64_t i = 0; i < span.records; ++i) {
      numbers.push_back(first + (order.empty() ? i : order[i]));
    }
  }
  RIO_CHECK(skip + count <= numbers.size());
  numbers.resize(skip + count);
  numbers.erase(numbers.begin(), numbers.begin() + static_cast<ptrdiff_t>(skip));
  return numbers;
}

inline std::vector<uint64_t> RecordsIn(const Task& task) {
  return RecordsIn(task.spans, task.skip, task.records);
}

}  // namespace riomaster
