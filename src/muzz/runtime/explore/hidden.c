/* Conflicts that are no data race, as one side is no access of the program's.
 *
 * That side is the end of a variable's scope, a change to a mapping, or an access by the kernel or
 * by prebuilt code. The race detector takes it for an access at site 0, and reports here if the
 * other side is not ordered with it. That side then becomes a point, and the current step is tried
 * ever earlier, until a run has the two the other way round. */
#include "internal.h"

#ifdef MUZZ_FAST
#include "detect/memory/shadow.h"
#include "detect/races/cells.h"

/* A run that is made again follows the trace of the first, and looks for witnesses of races. */
static bool is_looking(void) {
  return __muzz_watching && !(muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_QUIET));
}

void muzz_explore_hidden_conflict(uint32_t site) {
  if (!site) return;
  if (!__muzz_levels[site]) muzz_ask_for_point(site);
  muzz_explore_everything();
}

void muzz_explore_hidden_access(const void *start, size_t size, bool writes) {
  if (is_looking()) muzz_check_access(&(struct muzz_attempt){0, (uintptr_t)start, size, writes});
}

/* As with a `free`, a later access fails by itself, so this one need not be noted. */
void muzz_explore_end_of_life(uintptr_t start, uintptr_t end) {
  if (is_looking()) muzz_compare_access(&(struct muzz_attempt){0, start, end - start, true});
}

void muzz_check_scopes(void) { muzz_each_dead_variable(muzz_explore_end_of_life); }

#else
void muzz_explore_end_of_life(uintptr_t start, uintptr_t end) { (void)start, (void)end; }
void muzz_check_scopes(void) {}
#endif
