#include "master/server/missing_files.h"

namespace riomaster {

std::shared_ptr<const Dataset> WithoutFiles(const DatasetAdded& stored) {
  std::vector<DataFile> files(1);
  recordio::FileIndex& index = files[0].index;
  for (const uint64_t records : stored.task_sizes) {
    index.chunks.push_back({index.size++, index.records});
    index.records += records;
  }
  return std::make_shared<const Dataset>(std::move(files), /*chunk_per_task=*/1);
}

bool MoveToPresentFiles(const std::string& name, std::vector<Change>& history) {
  const State state(history);
  const DatasetState& dataset = *state.FindDataset(name);
  const RecordCounts& records = dataset.pass.records();
  if (dataset.pass.complete()) {
    history.emplace_back(NextPassOpened{name});
  } else if (records.todo < records.total && !dataset.pass.loader()) {
    return false;
  }
  DatasetAdded definition = dataset.definition;
  definition.marks = MarksAfter(definition.marks, *definition.listed);
  definition.SetFiles(definition.listed, /*from_flag=*/definition.files.empty());
  history.emplace_back(DatasetRedefined{std::move(definition)});
  return true;
}

}  // namespace riomaster
