#pragma once

#include <riomaster/errors.h>
#include <riomaster/json.h>
#include <riomaster/loader.h>
#include <riomaster/span.h>

#include <deque>
#include <map>
