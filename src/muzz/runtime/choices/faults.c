/* Operations that may fail: a weak compare-exchange always, and the calls that --inject names.
 *
 * Failing at random would mostly hit the calls that run most often. So runs report each new
 * *chance* of a failure, and Python aims later plans at those. See search/schedules/faults.py. */
#include "choices.h"
#include "scheduler/decisions.h"

/* One call can come to several kinds, as fopen does. Each is counted by itself. */
enum { KINDS = MUZZ_DECISION_IO - MUZZ_DECISION_EXCHANGE + 1 };

uint32_t muzz_fallible = 1U << MUZZ_DECISION_EXCHANGE;

/* How often the run has come to the site of each aim, and to every site if it looks for chances. */
static uint32_t aim_visits[MUZZ_AIMS], *site_visits;

void muzz_begin_faults(void) {
  muzz_fallible = muzz_is_format_1() ? 0 : muzz_fallible | muzz_run->plan.inject;
}

/* The first few turns of a loop each count as new, and after those every doubling. */
static uint32_t stage_of(uint32_t visit) { return visit < 4 ? visit : 34 - __builtin_clz(visit); }

/* The depth of the stack tells apart the callers of a wrapper such as xmalloc. */
static void note_chance(enum muzz_decision_kind kind, uint32_t allowed) {
  struct muzz_control *control = &muzz_shared->control;
  if (!site_visits) site_visits = muzz_allocate(sizeof *site_visits * KINDS * __muzz_program.sites);
  uint32_t visit = site_visits[__muzz_site * KINDS + kind - MUZZ_DECISION_EXCHANGE]++;
  uint64_t depth = (uintptr_t)muzz_current->stack + muzz_current->stack_bytes -
                   (uintptr_t)__builtin_frame_address(0);
  uint64_t hash = muzz_mix(muzz_mix(muzz_mix(__muzz_site, depth), stage_of(visit)), allowed + kind);
  uint8_t *byte = &muzz_shared->seen.chances[hash % MUZZ_SEEN_SLOTS], bit = 1 << (hash >> 61);
  if (*byte & bit || control->chance_count == MUZZ_MAX_CHANCES) return;
  *byte |= bit;
  muzz_shared->chances[control->chance_count++] =
      (struct muzz_chance){__muzz_site, visit, allowed, kind, (uint16_t)control->next};
}

static uint32_t aimed(enum muzz_decision_kind kind) {
  uint32_t value = 0;
  for (int i = 0; i < MUZZ_AIMS; i++) {
    const struct muzz_aim *aim = &muzz_run->plan.aims[i];
    if (aim->site != __muzz_site || aim->kind != kind || aim_visits[i]++ - aim->skip >= aim->count)
      continue;
    value = aim->value;
    if (!i) muzz_result->flags |= MUZZ_RESULT_HIT;
  }
  return value;
}

/* Only a stack tells on whose behalf a wrapper failed. */
static void note_injection(void) {
  struct muzz_record *record = &muzz_shared->record;
  muzz_result->flags |= MUZZ_RESULT_INJECTED;
  if (~muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_TRACE) ||
      record->injection_count == MUZZ_MAX_INJECTIONS)
    return;
  struct muzz_block_event *event = &record->injections[record->injection_count++];
  event->thread = muzz_current->number;
  muzz_capture_aside(muzz_current, &event->stack);
}

uint32_t muzz_choose_fault(enum muzz_decision_kind kind, uint32_t allowed) {
  /* With no site, the call is the runtime's own or part of the C library's exit. */
  if (!muzz_scheduling || muzz_starting || muzz_allocating_for_us || !__muzz_site) return 0;
  muzz_end_opening();
  bool looks = muzz_run->plan.inject || muzz_flags & MUZZ_RUN_TRACE;
  if (looks && !(muzz_flags & MUZZ_RUN_QUIET)) note_chance(kind, allowed);
  uint32_t value = muzz_decide_among(kind, allowed, aimed(kind));
  if (value && muzz_run->plan.inject >> kind & 1) note_injection();
  return value;
}
