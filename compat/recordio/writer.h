#pragma once

#include <riomaster/writer.h>
