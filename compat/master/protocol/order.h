#pragma once

#include <riomaster/checkpoint.h>
