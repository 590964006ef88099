/* Tells Python from where a lock was taken that a stuck thread waits for.
 *
 * Unwinding at every lock would be slow. So a recorded run only numbers its takings of locks, and
 * after a deadlock Python makes the run again and asks for the stacks of those that matter. */
#include "sync.h"

void muzz_record_taking(const void *lock) {
  struct muzz_record *record = &muzz_shared->record;
  const struct muzz_control *control = &muzz_shared->control;
  uint64_t number = ++record->takings;
  if (record->held_lock_count < MUZZ_MAX_HELD_LOCKS)
    record->held_locks[record->held_lock_count++] =
        (struct muzz_held_lock){(uintptr_t)lock, number, muzz_current->number, 0};
  uint32_t next = record->taking_stack_count;
  if (next >= control->wanted_taking_count || control->wanted_takings[next] != number) return;
  struct muzz_step_stack *kept = &record->taking_stacks[record->taking_stack_count++];
  kept->step = number;
  muzz_capture_aside(muzz_current, &kept->stack);
}

void muzz_record_unlock(const void *lock) {
  struct muzz_record *record = &muzz_shared->record;
  struct muzz_held_lock *found = NULL, *end = record->held_locks + record->held_lock_count;
  /* Of several readers it is the current thread, but a mutex may be unlocked by any. Most often it
   * is the latest lock to be taken. */
  for (struct muzz_held_lock *each = end; each > record->held_locks;) {
    if ((--each)->lock != (uintptr_t)lock) continue;
    found = each;
    if (each->thread == muzz_current->number) break;
  }
  if (!found) return;
  record->held_lock_count--;
  if (found != end - 1) *found = end[-1];
}
