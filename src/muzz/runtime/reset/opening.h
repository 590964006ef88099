/* How the runs of one input share its opening, by the file that defines each part. */
#pragma once
#include "core.h"

#pragma GCC visibility push(hidden)

/* opening.c */
/* The last step in beginning a run that starts from the first snapshot. */
void muzz_begin_opening(void);
/* In its place, for a run that starts from the end of the opening. */
void muzz_resume_opening(void);
/* At the end of a run whose result has an `opening`. */
void muzz_account_for_opening(void);
/* Whether the run that has just ended leaves an opening from which the next one could go on. */
bool muzz_has_kept_opening(void);
/* The next run will not. False if a new worker would be faster. */
bool muzz_drop_opening(void);

/* run.c */
/* Comes in place of muzz_begin_run, once the memory is as the opening left it. */
void muzz_resume_run(uint32_t index);

/* server.c */
bool muzz_is_tainted(void);

/* context.c. Calls `routine` on the worker's stack, while muzz_call_main would return from this. */
void muzz_pause_for(void (*routine)(void));

/* second.c */
/* From now on muzz_restore_snapshot puts the memory back to what it is now, for about so many runs.
 * It does nothing, and returns false, if too much has been written. */
bool muzz_take_second_snapshot(uint32_t runs);
/* Goes back to the first one. False if a new worker would be faster. */
bool muzz_drop_second_snapshot(void);

/* feedback.c */
/* Notes the edges that have been taken so far, and returns what they add to the run's cost. */
uint64_t muzz_keep_coverage(void);
/* Has this run take them too. */
void muzz_resume_coverage(void);

#pragma GCC visibility pop
