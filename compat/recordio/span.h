#pragma once

#include <riomaster/span.h>
