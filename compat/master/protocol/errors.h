#pragma once

#include <riomaster/errors.h>
