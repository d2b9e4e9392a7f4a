#pragma once

#include <riomaster/index.h>
