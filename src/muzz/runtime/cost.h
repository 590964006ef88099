/* A run's cost: about the nanoseconds that it takes, counted and never timed. */
#pragma once
#include "base.h"

#pragma GCC visibility push(hidden)

void muzz_begin_cost(void);
/* Leaves out the edges, which are added up only at the end. */
uint64_t muzz_cost_so_far(void);
/* The heap has grown by a block of this size, whose header takes a page. */
void muzz_count_block(size_t size);
/* A function of libc is about to read or write this many bytes. That may end the run. */
void muzz_count_range(size_t size, bool writes);
/* The program is about to fill more than -m allows. Ends the run, if it can be ended here. */
void muzz_pass_memory_limit(void);
/* Breaks the run off, if it has passed `control.most_cost`. */
void muzz_limit_cost(void);

#pragma GCC visibility pop
