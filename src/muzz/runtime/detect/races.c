/* A quick race detector for the fast variant's checked runs, and the happens-before edges for it
 * and for ThreadSanitizer.
 *
 * It finds the sites that deserve scheduling points, and the runs that deserve a sanitizer. It only
 * gives hints, so wherever a table is full it forgets or blurs instead of growing. */
#include "core.h"

#ifdef MUZZ_FAST
enum {
  LANES = 128, /* threads beyond these share a place in the vector clocks */
  CLOCKS = 2048,
  CELLS = 1 << 15,
  GRANULE = 4,
  CHECKED_BYTES = 256, /* of one long access, unless its site is hot */
  HOT = 256,           /* hits in one run */
  HITS_A_TURN = 8,     /* of a hot site, after each switch */
  HIT_COST = 10,
  GRANULE_COST = 8,
  MAX_TOUCHED = 1 << 16,
};

enum role { ON_HEAP = 1, LATER = 2, EARLIER = 4, IS_HOT = 8 };

struct access {
  uint64_t site : 23, lane : 7, atomic : 1, alone : 1, bytes : 4, time : 28;
};

/* What is remembered of four bytes. */
struct cell {
  uint64_t tag;
  struct access write, reads[2];
};

struct clock {
  const void *object;
  uint32_t epoch, lanes;
  uint32_t times[LANES];
};

static struct {
  struct cell cells[CELLS];
  struct clock threads[LANES], objects[CLOCKS];
  uint32_t touched[MAX_TOUCHED], resting[MAX_TOUCHED];
  uint32_t touched_count, resting_count;
} *state;
static uint16_t *hits;
static uint32_t budget;
static uint64_t work;

void muzz_prepare_checker(void) {
  state = muzz_lasting(sizeof *state);
  hits = muzz_lasting(__muzz_program.sites * sizeof *hits);
}

/* Races hide in code that runs seldom, so a site that has run often rests until the next switch.
 * How often that is varies, so that some runs look deep into loops. */
void muzz_begin_check(void) {
  uint64_t draw = muzz_mix(muzz_run->plan.seed, 4);
  budget = HOT << (draw % 8 ? 0 : 5);
}

void muzz_count_check(uint32_t site) {
  work += HIT_COST;
  if (!hits[site]) {
    if (state->touched_count == MAX_TOUCHED) return;
    state->touched[state->touched_count++] = site;
  }
  if (++hits[site] < budget) return;
  hits[site] = budget - HITS_A_TURN;
  if (!(muzz_shared->seen.roles[site] & IS_HOT) && !(muzz_flags & MUZZ_RUN_QUIET)) {
    muzz_shared->seen.roles[site] |= IS_HOT;
    muzz_note_pair(MUZZ_PAIR_HOT, site, 0);
  }
  if (__muzz_program.levels[site] != MUZZ_LEVEL_WATCH) return;
  __muzz_program.levels[site] = MUZZ_LEVEL_OFF;
  state->resting[state->resting_count++] = site;
}

void muzz_rearm_checks(void) {
  while (state->resting_count)
    __muzz_program.levels[state->resting[--state->resting_count]] = MUZZ_LEVEL_WATCH;
}

void muzz_end_check(void) {
  muzz_result->check_cost = work + muzz_result->cost / 4;
  muzz_rearm_checks();
  while (state->touched_count) hits[state->touched[--state->touched_count]] = 0;
}

static void widen(struct clock *clock, uint32_t lanes) {
  while (clock->lanes < lanes) clock->times[clock->lanes++] = 0;
}

static struct clock *own_clock(void) {
  uint32_t lane = muzz_current->number % LANES;
  struct clock *clock = &state->threads[lane];
  if (clock->epoch != muzz_epoch) {
    clock->epoch = muzz_epoch;
    clock->lanes = 0;
    widen(clock, lane + 1);
    clock->times[lane] = 1;
  }
  return clock;
}

static struct clock *clock_of(const void *object) {
  uint64_t hash = muzz_mix((uintptr_t)object, 0);
  struct clock *clock = NULL;
  for (int probe = 0; probe < 4; probe++) {
    clock = &state->objects[(hash + probe) % CLOCKS];
    if (clock->epoch != muzz_epoch) {
      clock->object = object;
      clock->epoch = muzz_epoch;
      clock->lanes = 0;
    }
    if (clock->object == object) break;
  }
  return clock;
}

static void merge(struct clock *into, const struct clock *from) {
  widen(into, from->lanes);
  for (uint32_t i = 0; i < from->lanes; i++)
    if (from->times[i] > into->times[i]) into->times[i] = from->times[i];
}

void muzz_acquire(const void *object) {
  if (muzz_flags & MUZZ_RUN_CHECK) merge(own_clock(), clock_of(object));
}

void muzz_release(const void *object) {
  if (!(muzz_flags & MUZZ_RUN_CHECK)) return;
  struct clock *own = own_clock();
  merge(clock_of(object), own);
  own->times[muzz_current->number % LANES]++;
}

static bool is_before(struct access earlier, const struct clock *own) {
  return earlier.lane < own->lanes && earlier.time <= own->times[earlier.lane];
}

/* Reports a pair only if it gives one of the two sites a new role. */
static void cast(enum muzz_pair_kind kind, uint32_t first, enum role first_role, uint32_t second,
                 enum role second_role) {
  uint8_t *roles = muzz_shared->seen.roles;
  if ((roles[first] & first_role && roles[second] & second_role) || muzz_flags & MUZZ_RUN_QUIET)
    return;
  roles[first] |= first_role;
  roles[second] |= second_role;
  muzz_note_pair(kind, first, second);
}

static void compare(struct access earlier, struct access now, const struct clock *own,
                    uintptr_t granule) {
  if (earlier.lane == now.lane || !(earlier.bytes & now.bytes) || (earlier.atomic && now.atomic))
    return;
  if (!is_before(earlier, own)) return muzz_note_pair(MUZZ_PAIR_RACE, earlier.site, now.site);
  if (!earlier.alone && !now.alone) cast(MUZZ_PAIR_SHARED, earlier.site, EARLIER, now.site, LATER);
  if (granule * GRANULE - MUZZ_HEAP_START < MUZZ_HEAP_BYTES)
    cast(MUZZ_PAIR_HEAP, earlier.site, ON_HEAP, now.site, ON_HEAP);
}

static void check_granule(uintptr_t granule, struct access now, bool writes,
                          const struct clock *own) {
  struct cell *cell = &state->cells[(granule + (granule >> 15) * 0x2f1b) % CELLS];
  uint64_t tag = granule ^ (uint64_t)muzz_epoch << 45;
  if (cell->tag != tag) *cell = (struct cell){.tag = tag};
  compare(cell->write, now, own, granule);
  if (writes) {
    compare(cell->reads[0], now, own, granule);
    compare(cell->reads[1], now, own, granule);
    cell->write = now;
  } else {
    /* Keep a read by another thread that this one is not ordered after. */
    cell->reads[cell->reads[0].bytes && !is_before(cell->reads[0], own)] = now;
  }
}

void muzz_check_access(uint32_t site, uintptr_t address, size_t size, bool writes, bool atomic) {
  const struct clock *own = own_clock();
  uint32_t lane = muzz_current->number % LANES;
  struct access now = {.site = site, .lane = lane, .atomic = atomic, .time = own->times[lane]};
  now.alone = muzz_live_count == 1;
  size_t most = hits[site] < HOT / 4 ? CHECKED_BYTES : 2 * GRANULE;
  uintptr_t end = address + (size < most ? size : most);
  work += (end - address + GRANULE - 1) / GRANULE * GRANULE_COST;
  while (address < end) {
    uintptr_t offset = address % GRANULE;
    uintptr_t length = end - address < GRANULE - offset ? end - address : GRANULE - offset;
    now.bytes = ((1U << length) - 1) << offset;
    check_granule(address / GRANULE, now, writes, own);
    address += length;
  }
}
#else
void muzz_prepare_checker(void) {}
void muzz_begin_check(void) {}
void muzz_end_check(void) {}
void muzz_rearm_checks(void) {}

#ifdef MUZZ_TSAN
void __tsan_acquire(const void *address);
void __tsan_release(const void *address);
void muzz_acquire(const void *object) { __tsan_acquire(object); }
void muzz_release(const void *object) { __tsan_release(object); }
#else
void muzz_acquire(const void *object) { (void)object; }
void muzz_release(const void *object) { (void)object; }
#endif
#endif
