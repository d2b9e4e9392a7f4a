#pragma once

#include <riomaster/json.h>
