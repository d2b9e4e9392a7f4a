#pragma once

#include <riomaster/client.h>
