#pragma once

// The messages of docs/protocol.md. A field's name is its name in JSON, and a request names its
// method and its reply.

#include "riomaster/messages/checkpoints.h"
#include "riomaster/messages/common.h"
#include "riomaster/messages/damage.h"
#include "riomaster/messages/datasets.h"
#include "riomaster/messages/loaders.h"
#include "riomaster/messages/trainers.h"
