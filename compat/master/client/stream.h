#pragma once

#include <riomaster/stream.h>
