/* Follows a run's path, and writes its trace.
 *
 * A run that Python makes again, to record it, follows the trace that it left the first time. */
#include "internal.h"

_Static_assert(sizeof(struct muzz_exploration) <= sizeof muzz_shared->exploration, "it must fit");
_Static_assert((int)MUZZ_MAX_DECISION_KINDS <= __builtin_ctz(MUZZ_MET_SPIN), "each needs a bit");

/* Room for a pending step and its touch in each lane, and for the event that did not fit. */
enum { SPARE_EVENTS = 2 * MUZZ_LANES + 1 };
enum { NO_MOVE = UINT8_MAX };

bool muzz_exploring;
struct muzz_lanes muzz_lanes;
uint32_t muzz_unjoined;

static const struct muzz_path *path;
static struct muzz_trace *trace;
static struct muzz_event *events, *step, discarded;
static uint32_t escapes, withheld, met, event_count, move_count, position;
static bool is_repeat;
static uint8_t (*spent)[MUZZ_MAX_DECISION_KINDS];

void muzz_begin_exploring(void) {
  struct muzz_exploration *all = muzz_exploration();
  uint32_t index = muzz_run->plan.focus % MUZZ_BATCH_PATHS;
  path = &all->paths[index];
  trace = &all->traces[index];
  is_repeat = muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_QUIET);
  if (!is_repeat) *trace = (struct muzz_trace){all->event_count, .escapes = MUZZ_ESCAPE_UNFINISHED};
  events = all->events + trace->start;
  step = &discarded;
  muzz_unjoined = muzz_thread_count - 1;
  muzz_exploring = !escapes;
  /* Start-up has run only once, and unchecked. */
  if (muzz_unjoined) muzz_withhold(MUZZ_ESCAPE_START_UP);
  if (muzz_thread_count >= MUZZ_LANES) muzz_escape(MUZZ_ESCAPE_THREADS);
}

static struct muzz_event *append(struct muzz_event event) {
  if (is_repeat) return &discarded;
  events[event_count] = event;
  /* A run that is killed can still be made again. */
  trace->count = ++event_count;
  return &events[event_count - 1];
}

struct muzz_event *muzz_log(struct muzz_event event) {
  if (muzz_unlikely(event_count + SPARE_EVENTS >= MUZZ_MAX_EVENTS)) muzz_escape(MUZZ_ESCAPE_LENGTH);
  return muzz_exploring ? append(event) : &discarded;
}

/* A lock that a thread never got is as much of a rival as one that it did. */
void muzz_end_trace(void) {
  if (!muzz_exploring) return;
  muzz_exploring = false;
  for (uint32_t i = 0; i < muzz_live_count && !escapes; i++) {
    const struct muzz_thread *thread = muzz_live[i];
    bool is_pending = thread->state == MUZZ_WAITING || thread != muzz_current;
    if (thread->op != MUZZ_OP_LOCK || !is_pending || muzz_lanes.spinning & muzz_lane_bit(thread))
      continue;
    append((struct muzz_event){.move = muzz_lane(thread), .flags = MUZZ_FLAG_PENDING});
    append((struct muzz_event){(uintptr_t)thread->object & ~7UL, .kind = MUZZ_EVENT_TOUCH,
                               .flags = MUZZ_FLAG_WRITES | MUZZ_FLAG_WAITS,
                               .bytes = 1 << (uintptr_t)thread->object % 8});
  }
}

void muzz_escape(enum muzz_escape reason) {
  escapes |= reason;
  muzz_end_trace();
}

void muzz_withhold(enum muzz_escape reason) { withheld |= reason; }

void muzz_ask_for_point(uint32_t site) {
  if (!is_repeat) trace->wanted_point = site;
}

void muzz_meet(uint32_t bits) { met |= bits; }

void muzz_end_exploring(void) {
  uint64_t able = 0;
  for (uint32_t i = 0; muzz_exploring && i < muzz_live_count; i++)
    if (muzz_live[i] != muzz_current && muzz_live[i]->state == MUZZ_RUNNABLE)
      able |= muzz_lane_bit(muzz_live[i]);
  muzz_end_trace();
  if (is_repeat || !trace) return;
  bool is_abrupt = able & ~muzz_lanes.spinning && muzz_result->outcome <= MUZZ_OUTCOME_REJECTED;
  trace->escapes = escapes | withheld | (is_abrupt ? MUZZ_ESCAPE_ENDING : 0);
  trace->met = met;
  struct muzz_exploration *all = muzz_exploration();
  /* The run may yet be made anew, with real files. */
  if (muzz_shared->control.repeat == MUZZ_REPEAT_ASKED) return;
  all->event_count = trace->start + event_count;
  if (all->event_count + MUZZ_MAX_EVENTS > MUZZ_BATCH_EVENTS) muzz_shared->control.halted = true;
}

static bool is_forced(void) { return is_repeat || position < path->forced; }

static uint32_t next_move(void) {
  if (!is_repeat)
    return position < path->length ? muzz_exploration()->moves[path->start + position] : NO_MOVE;
  while (position < trace->count && events[position].kind > MUZZ_EVENT_VALUE) position++;
  bool has_ended = position >= trace->count || events[position].flags & MUZZ_FLAG_PENDING;
  return has_ended ? NO_MOVE : events[position].move;
}

static void take_move(void) {
  if (++position == path->forced) muzz_lanes.asleep = path->asleep;
}

/* Python finds out for itself if the move was a forced one. */
static void leave_path(void) {
  if (is_repeat) muzz_end_trace();
  position = MUZZ_MAX_EVENTS;
}

static void count_move(void) {
  if (++move_count == MUZZ_MAX_MOVES) muzz_escape(MUZZ_ESCAPE_LENGTH);
}

uint32_t muzz_lane_of_path(uint64_t able, uint64_t enabled) {
  uint32_t move;
  while ((move = next_move()) >= MUZZ_VALUE_MOVE && move != NO_MOVE && !is_forced()) take_move();
  if (move >= MUZZ_LANES || !((is_forced() ? able : enabled) >> move & 1))
    return leave_path(), MUZZ_LANES;
  take_move();
  return move;
}

void muzz_log_step(struct muzz_event event) {
  step = muzz_log(event);
  count_move();
}

void muzz_make_global(void) { step->flags |= MUZZ_FLAG_GLOBAL; }

bool muzz_can_afford(const struct muzz_thread *thread, enum muzz_decision_kind kind) {
  return (spent ? spent[muzz_lane(thread)][kind] : 0) < muzz_exploration()->most[kind];
}

/* Each thread has its own allowance, or else any two decisions would be rivals for the last. */
void muzz_spend(const struct muzz_thread *thread, enum muzz_decision_kind kind) {
  if (muzz_exploration()->most[kind] == MUZZ_NO_LIMIT) return;
  if (!spent) spent = muzz_allocate(MUZZ_LANES * sizeof *spent);
  uint8_t *count = &spent[muzz_lane(thread)][kind];
  *count += *count < MUZZ_NO_LIMIT;
}

uint32_t muzz_explore_value(enum muzz_decision_kind kind, uint32_t choices) {
  muzz_meet(1U << kind);
  if (!muzz_can_afford(muzz_current, kind)) return 0;
  if (choices >= NO_MOVE - MUZZ_VALUE_MOVE) return muzz_escape(MUZZ_ESCAPE_LENGTH), 0;
  uint32_t move = next_move(), value = move - MUZZ_VALUE_MOVE;
  if (move >= MUZZ_VALUE_MOVE && value < choices) {
    take_move();
  } else {
    if (move >= MUZZ_VALUE_MOVE || is_forced()) leave_path();
    value = 0;
  }
  if (!muzz_exploring) return 0;
  if (value) muzz_spend(muzz_current, kind);
  /* A store that is put before others leaves memory as it was, and can still be read. */
  if (value && muzz_current->op != MUZZ_OP_ATOMIC_READ) muzz_note_effect();
  muzz_log((struct muzz_event){choices, __muzz_site, MUZZ_EVENT_VALUE, MUZZ_VALUE_MOVE + value});
  count_move();
  return value;
}
