#pragma once

#include <riomaster/status.h>
