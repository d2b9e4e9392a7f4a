#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/reading_thread.h"
#include "dataset/dataset.h"
#include "riomaster/messages.h"

namespace riomaster {

// Answers CheckChunk on threads of its own, so that slow storage never stalls dispatch.
class DamageCheck {
 public:
  // Called on one of those threads, and never after the destructor has begun.
  using Done = std::function<void(CheckChunkReply)>;

  DamageCheck();
  ~DamageCheck();

  // It only reads chunks of `data`, and refuses any other place.
  Status Check(std::shared_ptr<const Dataset> data, const CheckChunkRequest& request, Done done);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::list<ReadingThread> threads_;
};

}  // namespace riomaster
