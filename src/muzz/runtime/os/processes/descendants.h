/* Between children.c and census.c. */
#pragma once
#include "os/layer.h"

enum activity { GONE, STUCK /* on a pipe or on a child of its own */, AT_LARGE, BUSY };

#pragma GCC visibility push(hidden)

/* What the most active descendant is doing. Sends each of them `signal`, unless that is 0. */
enum activity os_take_census(long ancestor, int signal);
bool os_descends_from(long pid, long ancestor);
int64_t os_real_clock(clockid_t clock);

#pragma GCC visibility pop
