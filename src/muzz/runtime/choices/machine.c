/* The machine that a run finds itself on: its processors, its clock and its random numbers.
 *
 * The plan gives each value. One that start-up or the prologue has asked for is part of the
 * snapshot, though, so a run that wants another has the program start again, with `setup.machine`.
 */
#include "choices.h"
#include "scheduler/decisions.h"

enum { USUAL_PROCESSORS = 4, MICROSECOND = 1000, SECOND = 1000000000 };

/* In the order in which the program asked. */
static struct answer {
  uint32_t kind, site, value;
} answers[MUZZ_MACHINE_KINDS];
static uint32_t answer_count;
/* These have a bit for each kind of decision. */
static uint32_t asked, asked_in_start_up;

static const struct answer *answer_to(enum muzz_decision_kind kind) {
  const struct answer *answer = answers;
  while (answer->kind != kind) answer++;
  return answer;
}

static void announce(const struct answer *answer) {
  muzz_shared->seen.asked |= 1U << answer->kind;
  if (answer->value) muzz_record_value(answer->site, answer->kind, answer->value);
}

static uint32_t ask(enum muzz_decision_kind kind) {
  if (asked >> kind & 1) return answer_to(kind)->value;
  /* A forked child has its parent's plan. Where the kernel schedules, there is none to follow. */
  if (!muzz_shared || muzz_shared->setup.threading == MUZZ_THREADING_KERNEL) return 0;
  const uint32_t *values = muzz_epoch ? muzz_run->plan.machine : muzz_shared->setup.machine;
  struct answer *answer = &answers[answer_count++];
  *answer = (struct answer){kind, __muzz_site, values[kind - MUZZ_DECISION_PROCESSORS]};
  asked |= 1U << kind;
  asked_in_start_up |= (uint32_t)muzz_starting << kind;
  if (muzz_epoch) announce(answer);
  if (muzz_in_opening) muzz_shared->seen.asked_in_opening |= 1U << kind;
  return answer->value;
}

/* Has a bit for each kind whose answer is not the wanted one. */
static uint32_t differing(const uint32_t *wanted) {
  uint32_t kinds = 0;
  for (const struct answer *each = answers; each < answers + answer_count; each++)
    kinds |= (uint32_t)(each->value != wanted[each->kind - MUZZ_DECISION_PROCESSORS]) << each->kind;
  return kinds;
}

bool muzz_answers_fit(const uint32_t *machine) { return !differing(machine); }

void muzz_begin_machine(void) {
  if (muzz_likely(!answer_count)) return;
  const uint32_t *wanted = muzz_run->plan.machine;
  uint32_t outdated = differing(wanted);
  for (const struct answer *each = answers; each < answers + answer_count; each++) announce(each);
  muzz_shared->seen.asked_early |= asked;
  muzz_shared->seen.early_cost = muzz_busy;
  if (!outdated || muzz_shared->setup.direct) return;
  muzz_copy(muzz_shared->setup.machine, wanted, sizeof muzz_shared->setup.machine);
  muzz_start_again(!(outdated & asked_in_start_up));
}

uint32_t muzz_processors(void) {
  uint32_t count = ask(MUZZ_DECISION_PROCESSORS) ?: USUAL_PROCESSORS;
  return count < MUZZ_MAX_PROCESSORS ? count : MUZZ_MAX_PROCESSORS;
}

/* The value is what the first reading shows, so that a plan can put it just before a whole second.
 */
int64_t muzz_clock_offset(void) {
  static int64_t offset;
  if (muzz_likely(asked >> MUZZ_DECISION_CLOCK & 1)) return offset;
  int64_t first = (int64_t)ask(MUZZ_DECISION_CLOCK) * MICROSECOND;
  if (first) offset = first - muzz_now % SECOND;
  return offset += offset < 0 ? SECOND : 0;
}

/* Start-up has a stream of its own, so that one draw there does not fix those of every run. */
uint32_t muzz_random_stream(void) {
  muzz_end_prologue();
  if (muzz_is_format_1()) return muzz_run->plan.entropy;
  return ask(muzz_starting ? MUZZ_DECISION_EARLY_RANDOM : MUZZ_DECISION_RANDOM);
}
