/* What serving.c needs from the rest of this layer. */
#pragma once
#include "layer.h"

#pragma GCC visibility push(hidden)

/* The run has connected to one of its own addresses, or has heard from one. */
extern bool os_has_own_client;
/* The call in which the thread waits for what only a stranger could bring about, or null. */
const char *os_wait_for_client(const struct muzz_thread *thread);

#pragma GCC visibility pop
