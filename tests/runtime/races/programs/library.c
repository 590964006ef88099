#include "library.h"

#include <sched.h>
#include <string.h>

static int busy;

void library_lock(void) {
  while (__atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) sched_yield();
}

void library_unlock(void) { __atomic_store_n(&busy, 0, __ATOMIC_RELEASE); }

void library_call_locked(void (*callback)(void)) {
  library_lock();
  callback();
  library_unlock();
}

void library_fill(char *to, size_t size) { memset(to, 1, size); }
