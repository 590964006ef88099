/* Holds one thread just before a suspect access and lets the others run, to see whether one of them
 * can reach a conflicting access meanwhile (RaceFuzzer, PLDI 2008).
 *
 * The scheduler records what is done here as ordinary decisions, so a witness replays and shrinks
 * like any other schedule. */
#include "races.h"
#include "scheduler/decisions.h"

static struct muzz_thread *held;
static enum { AWAITING, HOLDING, WITNESSED, OVER } stage;

void muzz_end_hold(const struct muzz_thread *thread) {
  if (stage != HOLDING || thread != held) return;
  stage = WITNESSED;
  /* The value 0 would say that no quick steps have been taken. */
  if (muzz_quick_until) muzz_quick_until = muzz_steps;
}

uint32_t muzz_hold_step(void) {
  uint32_t step = muzz_shared->control.hold.step;
  if (stage == AWAITING && muzz_steps <= step) return step;
  return stage == WITNESSED || (stage == HOLDING && muzz_current == held) ? muzz_steps : UINT32_MAX;
}

/* Threads with work to do come before spinning ones, and the one that made the other access before
 * the rest. Otherwise they take turns. */
static uint64_t preference(const struct muzz_thread *thread) {
  bool is_rival = thread->number == muzz_shared->control.hold.rival && !thread->yielding;
  uint32_t turn = thread->number - muzz_current->number - 1;
  return (uint64_t)(2 * !thread->yielding + is_rival) << 32 | ~turn;
}

static struct muzz_thread *best_other(void) {
  struct muzz_thread *best = NULL;
  MUZZ_EACH_RUNNABLE (thread) {
    if (thread == held) continue;
    if (!best || preference(thread) > preference(best)) best = thread;
  }
  return best;
}

/* A sleep orders nothing, so the held thread is stalled until the sleepers wake. */
static struct muzz_thread *substitute(void) {
  struct muzz_thread *other = best_other();
  if (other && !other->yielding) return other;
  struct muzz_thread *sleeper = muzz_next_to_time_out();
  if (!sleeper || !muzz_time_out_early(sleeper)) return other;
  muzz_record_thread(MUZZ_DECISION_TIMEOUT, muzz_current->occurrence, sleeper);
  return best_other();
}

struct muzz_thread *muzz_hold(struct muzz_thread *chosen) {
  const struct muzz_hold *hold = &muzz_shared->control.hold;
  if (stage == AWAITING && muzz_steps == hold->step) {
    held = chosen;
    stage = HOLDING;
  }
  if (stage == WITNESSED) {
    stage = OVER;
    return held->state == MUZZ_RUNNABLE ? held : chosen;
  }
  if (stage != HOLDING || chosen != held) return chosen;
  struct muzz_thread *other = muzz_steps < hold->last_step ? substitute() : NULL;
  if (!other) stage = OVER;
  return other ?: chosen;
}
