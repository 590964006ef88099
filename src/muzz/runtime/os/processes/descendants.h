/* Between children.c and descendants.c. */
#pragma once
#include "os/layer.h"

enum activity {
  GONE,
  STUCK,    /* waits for a pipe or for its own child, so only the target can wake it */
  AT_LARGE, /* may act later by itself: it sleeps, or is in a long computation */
  BUSY,     /* is running, and is worth waiting for */
};

#pragma GCC visibility push(hidden)

/* What the most active descendant is doing. Sends each of them `signal`, unless that is 0. */
enum activity os_visit_descendants(long ancestor, int signal);
enum activity os_let_children_run(void);
bool os_descends_from(long pid, long ancestor);
int64_t os_real_clock(clockid_t clock);

#pragma GCC visibility pop
