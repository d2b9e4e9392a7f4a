#pragma once

// How a checkpoint becomes a dataset's state.

#include "master/core/loaders/checkpoint_view.h"
#include "master/core/trainers/membership.h"

namespace riomaster {

struct Adoption {
  std::string owner;        // Or empty.
  bool is_restore = false;  // Or else an owner reports.
  std::string request_key;
  std::optional<LoaderProgress> loader;
};

// What a repeat of a Restore is known by, or "" for a request without an id.
std::string RestoreKey(const std::string& trainer, const std::string& request_id);
void Adopt(Journal& journal, Membership& membership, const DatasetState& dataset,
           FittedCheckpoint checkpoint, const Adoption& how);

StatusOr<RestoreReply> Restore(Journal& journal, Membership& membership,
                               const RestoreRequest& request);

}  // namespace riomaster
