/* A forked child that fails has no run of its own to end. It leaves word of its death in memory
 * that it shares with its parent, and the run then ends with that. */
#pragma once
#include "base.h"

struct muzz_death {
  enum muzz_outcome outcome;
  int code;
  uint64_t signature;
  uint64_t address;
  char message[64];
  struct muzz_stack stack;
  struct muzz_memory_error memory_error;
};

#pragma GCC visibility push(hidden)

void os_start_deaths(void);
/* In a child: tells the parent of `death`, as far as `setup.deaths` says, and ends the process. */
_Noreturn void muzz_die_as_child(const struct muzz_death *death, const char *message);
/* The first death of this run that counts, or null. */
const struct muzz_death *os_first_death(void);
/* The run is about to end with this outcome and code. Returns a death to end with instead. */
const struct muzz_death *muzz_review_children(enum muzz_outcome outcome, int code);
void os_forget_death(void);

#pragma GCC visibility pop
