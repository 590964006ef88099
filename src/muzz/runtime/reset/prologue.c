/* The prologue: what main does before it first reads its input, draws a random number, starts a
 * thread or waits.
 *
 * That is the same in every run, so the search makes it once, in the server, and each run goes on
 * from a snapshot of its end. Sanitizers and replays still start at main. */
#include "core.h"
#include "detect/memory/shadow.h"
#include "os/os.h"
#include "scheduler/work.h"
#include "strategies/long_runs.h"

/* The snapshot copies the prologue's heap, and both copies count against -m. So the prologue is
 * skipped only if its heap is a small part of that limit. */
enum { SHARE_OF_MEMORY = 8 };

bool muzz_in_prologue;
size_t muzz_prologue_heap;
uint32_t muzz_prologue_steps;

void muzz_leave_prologue(void) {
  muzz_in_prologue = false;
  muzz_seal_quarantine();
  if (muzz_flags & MUZZ_RUN_PROLOGUE) {
    bool small = muzz_heap_bytes() < muzz_shared->setup.memory_bytes / SHARE_OF_MEMORY;
    muzz_end_run(small && muzz_os_is_as_started() ? MUZZ_OUTCOME_REJECTED : MUZZ_OUTCOME_OK, 0,
                 NULL);
  }
  if (muzz_shared->setup.skip_prologue) {
    uint32_t site = __muzz_site;
    muzz_prologue_heap = muzz_heap_bytes();
    muzz_pause_main();
    __muzz_site = site;
  }
  if (muzz_is_format_1()) return;
  muzz_prologue_steps = muzz_steps;
  muzz_forget_long_run();
  muzz_forget_steps_between_ticks();
}

void muzz_begin_prologue(void) {
  muzz_in_prologue = !__muzz_program.harness && muzz_scheduling && muzz_thread_count == 1;
  if (!muzz_shared->setup.skip_prologue) return;
  muzz_os_trap(true);
  if (muzz_in_prologue) muzz_call_main();
  muzz_os_trap(false);
  if (muzz_main_is_paused() && muzz_os_is_as_started()) return;
  /* The prologue went otherwise than in the trial run, perhaps because a file that it reads has
   * changed. Start again, and let every run begin at main. */
  muzz_shared->setup.skip_prologue = false;
  muzz_shared->startup.outcome = MUZZ_OUTCOME_RESTART;
  muzz_syscall(SYS_exit_group, 0);
}
