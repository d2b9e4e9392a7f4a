#pragma once

// Reads objects through the cache of this thread's RetryBudget, if it has one. An entry is a
// segment of an object: those of its blocks that have been fetched, and then their checksums.

#include <chrono>
#include <string>

#include "io/store/object_store.h"

namespace riomaster {

// Whoever makes a copy may have been stopped. After this long without progress, others go on alone.
inline constexpr std::chrono::seconds kTimeOfAStoppedWriter{20};

// As ObjectStore::Read(). Of all threads and processes that want a block, one fetches it.
Status ReadObject(const std::string& url, const ObjectVersion& version, uint64_t offset,
                  size_t size, char* out);
// Fetches into the cache alone. It does nothing unless that has room for all of it.
Status CopyObject(const std::string& url, const ObjectVersion& version, uint64_t offset,
                  size_t size);
// Whether the storage has another version by now. It asks once in a process, unless it has been
// told by NoteVersion(). If it gets no answer, the copies serve.
bool IsReplaced(const std::string& url, const ObjectVersion& version);
void NoteVersion(const std::string& url, const ObjectVersion& version);
// Whether IsReplaced() would not have to ask.
bool IsNoted(const std::string& url, const ObjectVersion& version);
// Whether a read would fetch none of the bytes.
bool IsCopied(const std::string& url, const ObjectVersion& version, uint64_t offset, size_t size);

}  // namespace riomaster
