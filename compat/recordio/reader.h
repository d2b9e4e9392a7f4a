#pragma once

#include <riomaster/reader.h>
