#pragma once

#include <riomaster/interrupt.h>
