/* Makes decisions, finds them in the script, and records them. */
#include "decisions.h"

/* A hash table with open addressing. Its keys are hashes already, and never 0. */
struct table {
  struct entry {
    uint64_t key;
    uint32_t value;
  } *entries;
  uint32_t room, used;
};

static struct table occurrences, script;
static const struct muzz_decision *script_decisions;

/* A long run cannot afford to search the script at every step. So this has a bit for the site and
 * the occurrence of each scripted decision. */
enum { FILTER_WORDS = 1 << 12 };
static uint64_t *filter;
static uint32_t script_count;

static struct entry *slot_for(const struct table *table, uint64_t key) {
  uint32_t i = key & (table->room - 1);
  while (table->entries[i].key && table->entries[i].key != key) i = (i + 1) & (table->room - 1);
  return &table->entries[i];
}

static uint32_t *value_for(struct table *table, uint64_t key) {
  if (table->used * 2 >= table->room) {
    struct table old = *table;
    table->room = old.room ? old.room * 4 : 128;
    table->entries = muzz_allocate(table->room * sizeof *table->entries);
    for (uint32_t i = 0; i < old.room; i++)
      if (old.entries[i].key) *slot_for(table, old.entries[i].key) = old.entries[i];
  }
  struct entry *entry = slot_for(table, key);
  table->used += !entry->key;
  entry->key = key;
  return &entry->value;
}

/* Whether a switch is forced depends on the decisions before it, which shrinking changes. So forced
 * switches and preemptions share their keys. */
static uint64_t key_of(uint64_t thread, uint32_t site, uint32_t kind, uint32_t occurrence) {
  if (kind == MUZZ_DECISION_PREEMPT) kind = MUZZ_DECISION_FORCED;
  return muzz_mix(muzz_mix(thread, kind), (uint64_t)site << 32 | occurrence) | 1UL << 63;
}

void muzz_load_script(void) {
  const struct muzz_plan *plan = &muzz_run->plan;
  script_decisions =
      plan->script_count ? muzz_shared->kept_scripts + plan->script_start : muzz_shared->script;
  script_count = plan->script_count ?: muzz_shared->control.script_count;
  for (uint32_t i = 0; i < script_count; i++) {
    const struct muzz_decision *d = &script_decisions[i];
    *value_for(&script, key_of(d->thread, d->site, d->kind, d->occurrence)) = i;
  }
}

static uint32_t *occurrences_at(uint32_t site, enum muzz_decision_kind kind) {
  return value_for(&occurrences, key_of(muzz_current->key, site, kind, 0));
}

static uint32_t count_occurrence(uint32_t site, enum muzz_decision_kind kind) {
  return (*occurrences_at(site, kind))++;
}

/* The script's value for the current thread's decision, or the calm value if it has none. */
static uint64_t scripted(uint32_t site, enum muzz_decision_kind kind, uint32_t occurrence) {
  if (!script.room) return 0;
  const struct entry *entry = slot_for(&script, key_of(muzz_current->key, site, kind, occurrence));
  return entry->key ? script_decisions[entry->value].value : 0;
}

static void record(uint32_t site, enum muzz_decision_kind kind, uint32_t occurrence,
                   uint64_t value) {
  struct muzz_record *record = &muzz_shared->record;
  if (!(muzz_flags & MUZZ_RUN_RECORD)) return;
  if (record->decision_count == MUZZ_MAX_DECISIONS) {
    record->overflowed = true;
    return;
  }
  record->decisions[record->decision_count++] =
      (struct muzz_decision){muzz_current->key, value, site, occurrence, kind, muzz_steps};
}

uint32_t muzz_count_occurrence(enum muzz_decision_kind kind) {
  return count_occurrence(muzz_current->site, kind);
}

static uint32_t filter_bit(uint32_t site, uint32_t occurrence) {
  return (site * 0x9e3779b1 + occurrence) % (FILTER_WORDS * 64);
}

static void make_filter(void) {
  filter = muzz_allocate(FILTER_WORDS * sizeof *filter);
  for (uint32_t i = 0; i < script_count; i++) {
    uint32_t bit = filter_bit(script_decisions[i].site, script_decisions[i].occurrence);
    filter[bit / 64] |= 1UL << bit % 64;
  }
}

uint32_t muzz_count_unscripted(uint32_t site, uint32_t most) {
  /* To look further ahead would be wasted, as the thread may soon hand over. */
  enum { HORIZON = 1024 };
  if (!(muzz_flags & MUZZ_LOGGED)) return most;
  if (!filter) make_filter();
  uint32_t *occurrence = occurrences_at(site, MUZZ_DECISION_FORCED), count = 0;
  while (count < HORIZON) {
    uint32_t bit = filter_bit(site, *occurrence + count);
    uint64_t word = filter[bit / 64] >> bit % 64;
    count += word ? (uint32_t)__builtin_ctzl(word) : 64 - bit % 64;
    if (word) break;
  }
  if (count > most) count = most;
  *occurrence += count;
  return count;
}

void muzz_uncount(uint32_t site, uint32_t count) {
  if (muzz_flags & MUZZ_LOGGED) *occurrences_at(site, MUZZ_DECISION_FORCED) -= count;
}

struct muzz_thread *muzz_scripted_thread(enum muzz_decision_kind kind, uint32_t occurrence) {
  uint64_t key = scripted(muzz_current->site, kind, occurrence);
  for (uint32_t i = 0; key && i < muzz_live_count; i++)
    if (muzz_live[i]->key == key) return muzz_live[i];
  return NULL;
}

void muzz_record_thread(enum muzz_decision_kind kind, uint32_t occurrence,
                        const struct muzz_thread *chosen) {
  record(muzz_current->site, kind, occurrence, chosen->key);
}

void muzz_record_value(uint32_t site, enum muzz_decision_kind kind, uint32_t value) {
  record(site, kind, 0, value);
}

/* How many values other than the calm one the run has had, of each kind. */
static uint32_t taken[MUZZ_MAX_DECISION_KINDS];

/* The plan's value: now and then one that is not calm, with each of those equally likely. */
static uint32_t planned(enum muzz_decision_kind kind, uint32_t choices) {
  if (muzz_unlikely(muzz_exploring)) return muzz_explore_value(kind, choices);
  if (!muzz_planning() || taken[kind] >= muzz_run->plan.most[kind] || !muzz_draw_odds(kind))
    return 0;
  return choices == 2 ? 1 : 1 + muzz_random_below(choices - 1);
}

static uint32_t take(enum muzz_decision_kind kind, uint32_t occurrence, uint32_t value) {
  if (!value) return 0;
  taken[kind]++;
  record(__muzz_site, kind, occurrence, value);
  return value;
}

uint32_t muzz_decide(enum muzz_decision_kind kind, uint32_t choices) {
  return muzz_decide_aimed(kind, choices, 0);
}

uint32_t muzz_decide_aimed(enum muzz_decision_kind kind, uint32_t choices, uint32_t aimed) {
  if (!muzz_scheduling || choices < 2) return 0;
  muzz_end_opening();
  uint32_t occurrence = muzz_flags & MUZZ_LOGGED ? count_occurrence(__muzz_site, kind) : 0;
  uint64_t value =
      muzz_following() ? scripted(__muzz_site, kind, occurrence) : aimed ?: planned(kind, choices);
  /* A script that was shrunk, or made for another build, may ask for more than there is. */
  return take(kind, occurrence, value < choices ? value : choices - 1);
}

uint32_t muzz_decide_among(enum muzz_decision_kind kind, uint32_t allowed, uint32_t aimed) {
  uint32_t occurrence = muzz_flags & MUZZ_LOGGED ? count_occurrence(__muzz_site, kind) : 0;
  uint64_t value = muzz_following() ? scripted(__muzz_site, kind, occurrence) : aimed;
  uint32_t rank = value ? 0 : planned(kind, 1 + __builtin_popcount(allowed));
  for (uint32_t rest = allowed; rank; rank--, rest &= rest - 1) value = __builtin_ctz(rest);
  return take(kind, occurrence, value < 32 && allowed >> value & 1 ? value : 0);
}
