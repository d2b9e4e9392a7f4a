#pragma once

// Saving and restoring a dataset's position.

#include "riomaster/messages/common.h"

namespace riomaster {

struct GetCheckpointReply {
  std::string checkpoint;
};
BOOST_DESCRIBE_STRUCT(GetCheckpointReply, (), (checkpoint))

struct GetCheckpointRequest {
  static constexpr std::string_view kMethod = "GetCheckpoint";
  using Reply = GetCheckpointReply;
  std::string dataset = kTrainDataset;
};
BOOST_DESCRIBE_STRUCT(GetCheckpointRequest, (), (dataset))

struct RestoreReply {
  uint64_t pass = 0;
};
BOOST_DESCRIBE_STRUCT(RestoreReply, (), (pass))

struct RestoreRequest {
  static constexpr std::string_view kMethod = "Restore";
  using Reply = RestoreReply;
  std::string dataset = kTrainDataset;
  std::optional<std::string> checkpoint;
  std::string trainer;
  std::string request_id;
  bool exclusive = false;
  bool unless_shared = false;
  std::string job_id;
};
BOOST_DESCRIBE_STRUCT(RestoreRequest, (),
                      (dataset, checkpoint, trainer, request_id, exclusive, unless_shared, job_id))

}  // namespace riomaster
