#pragma once

#include <riomaster/options.h>
