#pragma once

// The verbs that work on files.

#include "cmd/program.h"

namespace riomaster {

Status Info(Arguments arguments);
Status Cat(Arguments arguments);
Status Verify(Arguments arguments);

Status Pack(Arguments arguments);
Status Generate(Arguments arguments);
Status Convert(Arguments arguments);
Status Index(Arguments arguments);
Status Pictures(Arguments arguments);

Status PrintLine(const std::string& line);

}  // namespace riomaster
