/* Keeps the window of events, and the locations and stores that they belong to. */
#include "history.h"

#include "detect/accesses.h"

enum {
  /* Each location has an event in the window, but for the one that is being opened. */
  LOCATIONS = WINDOW + 1,
  /* Each store has an event, but for the oldest of each location. */
  STORES = WINDOW + LOCATIONS + 1,
  BUCKETS = 64,
  /* Accesses that overlap lie in one aligned block of this size, and so share a bucket. */
  WIDEST = 16,
  /* In virtual nanoseconds. No processor keeps a store to itself for anything like this long. */
  LONGEST_DELAY = 1000000,
};

struct muzz_history muzz_history = {.model = MUZZ_MODEL_SC};
uint8_t __muzz_has_history;

static struct location *locations;
static struct store *stores, *spare_stores;
static uint32_t location_count, store_count;
static uint8_t buckets[BUCKETS];

/* The reset need not clear these, as nothing beyond the counts is read. */
void muzz_prepare_atomics(void) {
  muzz_history.events = muzz_lasting(WINDOW * sizeof(struct event));
  locations = muzz_lasting(LOCATIONS * sizeof *locations);
  stores = muzz_lasting(STORES * sizeof *stores);
}

/* A run that cannot make a stale read needs no history. */
void muzz_begin_atomics(void) {
  bool may_decide = muzz_flags & MUZZ_RUN_FOLLOW;
#ifdef MUZZ_FAST /* Only our own allocator tells when memory is reused. */
  may_decide |= muzz_run->plan.odds[MUZZ_DECISION_STALE];
#endif
  if (may_decide && muzz_scheduling && !muzz_is_format_1())
    muzz_history.model = muzz_shared->control.memory_model;
}

/* ---- Stores and locations ---- */

struct store *muzz_new_store(struct store *older) {
  struct store *store = spare_stores ?: &stores[store_count++];
  if (spare_stores) spare_stores = store->older;
  *store = (struct store){.older = older, .released.origin = muzz_history.origin};
  return store;
}

static void drop_stores(struct store *store) {
  for (struct store *older; store; store = older) {
    older = store->older;
    muzz_drop_order(&store->order);
    store->older = spare_stores;
    spare_stores = store;
  }
}

void muzz_drop_older(struct store *store) {
  drop_stores(store->older);
  store->older = NULL;
}

static uint8_t *bucket_of(const void *address) {
  return &buckets[muzz_mix(0, (uintptr_t)address / WIDEST) % BUCKETS];
}

static struct location *add_location(const struct location *location) {
  struct location *added = &locations[location_count++];
  *added = *location;
  added->next = *bucket_of(added->address);
  *bucket_of(added->address) = location_count;
  return added;
}

static bool overlaps(const struct location *location, const char *start, size_t size) {
  return location->size && location->address < start + size &&
         start < location->address + location->size;
}

/* The value in memory is from before the history, or from a plain write, the kernel or a library.
 * Nothing older can be seen. The guard of a static local is set so, after a muzz_release. */
static void adopt_value(struct location *location) {
  struct store *store = muzz_new_store(location->newest);
  if (store->older) join_views(&store->released, &store->older->released);
  muzz_drop_older(store);
  muzz_join_released(&store->released, location->address);
  store->origin.step = store->origin.thread = UINT32_MAX;
  if (!location->is_opaque) store->origin.value = muzz_value_at(location->address, location->size);
  location->newest = store;
}

struct location *muzz_location_at(const void *address, uint32_t size, bool is_opaque) {
  const char *start = address, *end = start + size;
  struct location *location = NULL;
  for (uint8_t next = *bucket_of(address); next && !location; next = locations[next - 1].next)
    if (overlaps(&locations[next - 1], start, size)) location = &locations[next - 1];
  if (location && location->address <= start && end <= location->address + location->size) {
    location->is_opaque |= is_opaque || size != location->size;
    if (!location->is_opaque && muzz_value_at(address, size) != location->newest->origin.value)
      adopt_value(location);
    return location;
  }
  if (location) {
    /* It may span several locations, whose orders cannot be made one. */
    if (location->address < start) start = location->address;
    if (location->address + location->size > end) end = location->address + location->size;
    muzz_settle_history();
    is_opaque = true;
  }
  location = add_location(
      &(struct location){.address = start, .size = end - start, .is_opaque = is_opaque});
  adopt_value(location);
  return location;
}

void muzz_weak_forget(const void *start, size_t size) {
  for (uint32_t i = 0; i < location_count; i++)
    if (overlaps(&locations[i], start, size)) locations[i].size = 0;
}

/* ---- The window ---- */

static event_set first(uint32_t count) { return count < WINDOW ? only(count) - 1 : ~(event_set)0; }

static void move_location(struct location *location, uint32_t by) {
  location->events = shifted(location->events, by);
  if (!location->events || !location->size) return drop_stores(location->newest);
  location->past = shifted(location->past, by);
  location->written_past = shifted(location->written_past, by);
  for (struct store *store = location->newest; store; store = store->older) {
    if (store->witnesses & first(by)) muzz_drop_older(store);
    store->witnesses = shifted(store->witnesses, by);
  }
  add_location(location);
}

static void move_window(uint32_t by) {
  struct muzz_history *history = &muzz_history;
  history->origin += by;
  history->count -= by;
  __muzz_has_history = history->count != 0;
  for (uint32_t i = 0; i < history->count; i++) {
    const struct event *event = &history->events[i + by];
    history->events[i] =
        (struct event){event->seen >> by, event->strong >> by, event->earlier >> by};
  }
  history->writes = shifted(history->writes, by);
  history->fences = shifted(history->fences, by);
  history->sequential = shifted(history->sequential, by);
  history->reordered = shifted(history->reordered, by);
  uint32_t count = location_count;
  location_count = 0;
  __builtin_memset(buckets, 0, sizeof buckets);
  for (uint32_t i = 0; i < count; i++) move_location(&locations[i], by);
}

void muzz_settle_history(void) {
  if (muzz_history.count) move_window(muzz_history.count);
}

/* Drops the older half, and any event that precedes one of those in coherence order. No edge then
 * leads back to a dropped event, so no forbidden cycle can pass through one unnoticed. */
void muzz_make_room(void) {
  if (muzz_likely(muzz_history.count < WINDOW)) return;
  uint32_t by = WINDOW / 2;
  for (uint32_t i = 0; i < by; i++)
    if (shifted(muzz_history.events[i].earlier, by))
      by = latest_of(muzz_history.events[i].earlier) + 1;
  move_window(by);
}

event_set muzz_add_event(const struct event *event) {
  __muzz_has_history = true;
  muzz_history.time = muzz_now;
  muzz_history.events[muzz_history.count] = *event;
  return only(muzz_history.count++);
}

bool muzz_has_history(void) {
  if (!muzz_history.count) return false;
  if (muzz_now - muzz_history.time > LONGEST_DELAY ||
      (muzz_live_count == 1 && muzz_own_views()->now.seen == first(muzz_history.count)))
    muzz_settle_history();
  return muzz_history.count;
}
