/* Runs whose exit status is a test's verdict. */
#pragma once
#include "base.h"

#pragma GCC visibility push(hidden)

void muzz_note_start_up(void);
/* main has returned 0. The run may end here, without its exit handlers. */
void muzz_note_success(void);
/* The target has written this to its standard output or error. */
void muzz_scan_output(const char *text, size_t size);
/* As a run ends, with its result filled in. `locate` gives a signature of the current stack. */
void muzz_judge_ending(uint64_t (*locate)(const struct muzz_stack *stack));

#pragma GCC visibility pop
