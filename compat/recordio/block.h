#pragma once

#include <riomaster/block.h>
