#pragma once

#include <riomaster/messages.h>
