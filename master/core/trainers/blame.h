#pragma once

// Traces the failures of trainers that say which record they have reached.
//
// A failed lease is cut until one record stands alone: a *suspect*. Only a suspect is ever skipped,
// and a failure only counts against it if its trainer has had a success since the last one. Other
// failures in a row make an outage.

#include <string>

#include "master/core/ledger/journal.h"

namespace riomaster {

// Whether the trainer should say of each record of the part that it begins it.
bool NeedsCare(const Part& part);

// Whether all that is left of the pass is suspects, so that nothing else can succeed.
bool HasOnlySuspects(const Pass& pass);

// Ends a lease that was granted with `positions`. `what` happened is for the log.
void Blame(Journal& journal, const Lease& lease, SkipCause cause, const std::string& what,
           Duration silence);

}  // namespace riomaster
