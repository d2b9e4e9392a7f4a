#pragma once

#include <riomaster/loader.h>
