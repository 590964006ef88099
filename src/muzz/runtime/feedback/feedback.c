/* What is new about a run: edges, pairs of sites, interleavings and failures. */
#include "reset/opening.h"
#include "scheduler/sets.h"

/* Few programs synchronise on more objects than this at a time, and the table fits in the cache. */
enum { OBJECT_BITS = 11 };
/* How many slots of the table of sightings are tried before one is overwritten. */
enum { PROBES = 8 };
/* Failures share that table with pairs. This is no muzz_pair_kind, so their hashes differ. */
enum { FAILURE = 0xff };
/* What collecting one edge's counter adds to a run's cost, in about nanoseconds. */
enum { LISTING_COST = 10 };

/* The latest steps on one object. A collision overwrites the slot, which only loses feedback. */
static struct object {
  const void *address;
  uint32_t epoch;
  uint32_t history;
  uint32_t site, thread;
  uint32_t write_site, write_thread;
} *objects;
/* The functions that a thread may be inside when a run begins. They can take edges without being
 * entered again, so their counters are always read. */
static uint8_t *always_entered;

/* The counters at the end of an opening. */
static struct kept_count {
  uint32_t function, edge, count;
} *kept, *kept_end;

void muzz_prepare_feedback(void) {
  objects = muzz_lasting(sizeof *objects << OBJECT_BITS);
  kept = muzz_lasting(sizeof *kept * __muzz_program.edges);
}

static uint64_t cost_of_edges(uint64_t taken) { return taken * 3 / 2; }

static bool quiet(void) { return muzz_starting || muzz_flags & MUZZ_RUN_QUIET; }

void muzz_clear_coverage(void) {
  const struct muzz_program *program = &__muzz_program;
  if (muzz_live_count > 1 || muzz_main_is_paused()) {
    always_entered = muzz_lasting(program->functions);
    muzz_copy(always_entered, program->entered, program->functions);
  }
  for (uint32_t f = 0; f < program->functions; f++) {
    if (!program->entered[f]) continue;
    for (uint32_t edge = program->first_edge[f]; edge < program->first_edge[f + 1]; edge++) {
      if (program->counters[edge]) muzz_shared->seen.reached[edge] |= MUZZ_REACHED_START_UP;
      program->counters[edge] = 0;
    }
    program->entered[f] = always_entered != NULL;
  }
}

uint64_t muzz_keep_coverage(void) {
  const struct muzz_program *program = &__muzz_program;
  uint64_t taken = 0;
  kept_end = kept;
  for (uint32_t f = 0; f < program->functions; f++) {
    if (!program->entered[f]) continue;
    uint32_t edge = program->first_edge[f];
    /* A function that is still running may take its first counted edge later. */
    for (bool is_first = true; edge < program->first_edge[f + 1]; edge++, is_first = false) {
      if (!program->counters[edge] && !is_first) continue;
      *kept_end++ = (struct kept_count){f, edge, program->counters[edge]};
      taken += program->counters[edge];
    }
  }
  return cost_of_edges(taken);
}

void muzz_resume_coverage(void) {
  const struct muzz_program program = __muzz_program;
  for (const struct kept_count *each = kept, *end = kept_end; each < end; each++) {
    program.entered[each->function] = true;
    program.counters[each->edge] = each->count;
  }
}

/* AFL's buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127, and more. */
static uint8_t bucket_of(uint32_t count) {
  static const uint8_t of_length[] = {0, 1, 2, 8, 16, 32, 64, 64};
  if (count >= 128) return 128;
  return count == 3 ? 4 : of_length[32 - __builtin_clz(count)];
}

void muzz_collect_coverage(bool learn) {
  const struct muzz_program program = __muzz_program;
  struct muzz_control *control = &muzz_shared->control;
  uint8_t *seen = muzz_shared->seen.buckets, *reached = muzz_shared->seen.reached;
  uint8_t reach = muzz_result->threads ? MUZZ_REACHED_THREADED : MUZZ_REACHED_RUN;
  uint32_t *list = muzz_shared->edges + control->edge_count, count = 0;
  uint64_t path = 0, work = 0;
  uint8_t news = 0;
  for (uint32_t group = 0; group < program.functions; group += 8) {
    uint64_t entered;
    __builtin_memcpy(&entered, program.entered + group, 8);
    if (!entered) continue;
    __builtin_memset(program.entered + group, 0, 8);
    for (; entered; entered &= entered - 1) {
      uint32_t f = group + __builtin_ctzl(entered) / 8;
      for (uint32_t edge = program.first_edge[f], end = program.first_edge[f + 1]; edge < end;
           edge++) {
        uint32_t taken = program.counters[edge];
        if (!taken) continue;
        program.counters[edge] = 0;
        uint8_t bucket = bucket_of(taken);
        list[count++] = edge;
        work += taken;
        path += muzz_mix(edge, (uint64_t)bucket << 32);
        if (muzz_likely(seen[edge] & bucket && reached[edge] & reach)) continue;
        muzz_shared->seen.reached_count += !(reached[edge] & MUZZ_REACHED_RUN);
        reached[edge] |= MUZZ_REACHED_RUN | reach;
        if (!learn || seen[edge] & bucket) continue;
        news |= seen[edge] ? MUZZ_NEWS_COUNT : MUZZ_NEWS_EDGE;
        seen[edge] |= bucket;
      }
    }
  }
  if (always_entered) muzz_copy(program.entered, always_entered, program.functions);
  muzz_result->news |= news;
  muzz_result->path = path;
  muzz_result->cost += cost_of_edges(work) + count * LISTING_COST;
  if (!muzz_result->news && !(muzz_flags & MUZZ_RUN_LIST_EDGES)) return;
  muzz_result->edges_offset = control->edge_count;
  muzz_result->edges_count = count;
  control->edge_count += count;
  if (control->edge_count + program.edges > MUZZ_MAX_EDGES) control->halted = true;
}

/* Counts this run as one that showed `hash`, and returns how many have. Returns 0 if this run was
 * counted before. A crowded table overwrites old entries, which then seem new again. */
static uint32_t count_sighting(uint64_t hash) {
  struct muzz_seen *seen = &muzz_shared->seen;
  uint32_t tag = (uint32_t)(hash >> 32) | 1, slot = hash % MUZZ_SEEN_SLOTS;
  for (int probe = 0; probe < PROBES && seen->pair_tags[slot] && seen->pair_tags[slot] != tag;
       probe++)
    slot = (slot + 1) % MUZZ_SEEN_SLOTS;
  if (seen->pair_tags[slot] != tag) {
    seen->pair_tags[slot] = tag;
    seen->pair_counts[slot] = 0;
  } else if (seen->pair_runs[slot] == muzz_epoch) {
    return 0;
  }
  seen->pair_runs[slot] = muzz_epoch;
  return seen->pair_counts[slot] += seen->pair_counts[slot] != UINT32_MAX;
}

/* What keeps recurring is reported ever more rarely, so that it does not halt every batch. */
static bool is_power_of_four(uint32_t count) {
  return !(count & (count - 1)) && count & 0x55555555;
}

void muzz_note_pair(enum muzz_pair_kind kind, uint32_t first, uint32_t second) {
  struct muzz_control *control = &muzz_shared->control;
  if (quiet() || control->pair_count == MUZZ_MAX_PAIRS) return;
  bool suspect = kind >= MUZZ_PAIR_RACE;
  uint32_t count = count_sighting(muzz_mix(muzz_mix(first, (uint64_t)second << 32), kind));
  if (suspect ? !is_power_of_four(count) : count != 1) return;
  muzz_shared->pairs[control->pair_count++] =
      (struct muzz_pair){first, second, kind, (uint16_t)control->next};
  /* Racy statistics make hundreds of pairs, and each would cut several batches short. */
  const uint8_t *settled = muzz_shared->seen.settled;
  bool is_race = kind == MUZZ_PAIR_RACE || kind == MUZZ_PAIR_WITNESS;
  if (suspect && !(is_race && settled[first] && settled[second]))
    muzz_result->news |= MUZZ_NEWS_SUSPECT;
  if (count == 1 && (kind <= MUZZ_PAIR_SHARED || kind == MUZZ_PAIR_RACE))
    muzz_result->news |= MUZZ_NEWS_PAIR;
}

void muzz_note_caller(uint32_t first, uint32_t second, uint64_t caller) {
  struct muzz_control *control = &muzz_shared->control;
  if (quiet() || control->pair_count == MUZZ_MAX_PAIRS) return;
  if (!is_power_of_four(count_sighting(muzz_mix(caller, second)))) return;
  muzz_shared->pairs[control->pair_count++] =
      (struct muzz_pair){first, second, MUZZ_PAIR_RACE, (uint16_t)control->next};
  muzz_result->news |= MUZZ_NEWS_SUSPECT;
}

void muzz_note_failure(uint64_t signature) {
  if (!quiet() && is_power_of_four(count_sighting(muzz_mix(signature, FAILURE))))
    muzz_result->news |= MUZZ_NEWS_FAILURE;
}

static uint8_t *byte_of(uint64_t interleaving) {
  return &muzz_shared->seen.interleavings[interleaving % MUZZ_SEEN_SLOTS];
}

static uint8_t bit_of(uint64_t interleaving) { return 1 << (interleaving >> 61); }

/* Pairs the step's site with that of the latest conflicting step of another thread. An interleaving
 * is that pair together with the previous pair of the same thread, or of the same object.
 *
 * No processor can predict which thread came last in a random schedule, so this selects between
 * values where it could branch. */
void muzz_note_step(struct muzz_thread *thread) {
  enum muzz_op op = thread->op;
  if (op >= MUZZ_OP_CREATE || op == MUZZ_OP_UNLOCK) return;
  struct object *object = &objects[muzz_hash_object(thread->object, OBJECT_BITS)];
  if (object->epoch != muzz_epoch || object->address != thread->object)
    *object = (struct object){.address = thread->object, .epoch = muzz_epoch};
  bool writes = op >= MUZZ_OP_WRITE;
  uint32_t site = thread->site, number = thread->number, latest = object->site;
  uint32_t rival = object->write_site & -(uint32_t)(object->write_thread != number);
  rival = __builtin_unpredictable(writes & (object->thread != number)) ? latest : rival;
  object->site = site;
  object->thread = number;
  if (writes) {
    object->write_site = site;
    object->write_thread = number;
  }
  uint64_t pair = muzz_mix(rival, (uint64_t)site << 32), history = object->history;
  uint64_t of_thread = muzz_mix(pair, thread->history);
  uint64_t of_object = muzz_mix(pair, __builtin_unpredictable(!rival) ? thread->history : history);
  thread->history = pair >> 1;
  object->history = __builtin_unpredictable(!rival) ? history : (uint32_t)pair;
  if (muzz_likely(*byte_of(of_thread) & bit_of(of_thread) &&
                  *byte_of(of_object) & bit_of(of_object)) ||
      quiet())
    return;
  *byte_of(of_thread) |= bit_of(of_thread);
  *byte_of(of_object) |= bit_of(of_object);
  muzz_result->news |= MUZZ_NEWS_INTERLEAVING;
  if (rival) muzz_note_pair(MUZZ_PAIR_ORDER, rival, site);
}
