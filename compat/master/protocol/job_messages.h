#pragma once

#include <riomaster/job_messages.h>
