/* Chooses the store that an atomic operation reads or follows, and adds the operation's event. */
#include "explore/explore.h"
#include "history.h"
#include "scheduler/decisions.h"

enum {
  READS = MUZZ_ATOMIC_READS,
  WRITES = MUZZ_ATOMIC_WRITES,
  /* A thread sees one outdated store at most this often, so that its spin loops end soon. */
  MOST_REPEATS = 4,
};

/* The flags as the model takes them. */
static uint32_t modelled(uint32_t flags) {
  return flags |
         (is_x86() ? MUZZ_ATOMIC_ACQUIRES | MUZZ_ATOMIC_RELEASES | MUZZ_ATOMIC_SEQUENTIAL : 0);
}

/* Whether x86 has a locked instruction for it, which waits for the thread's earlier stores. */
static bool is_locked(uint32_t flags) {
  return flags & MUZZ_ATOMIC_COMPARES ||
         (flags & WRITES && flags & (READS | MUZZ_ATOMIC_SEQUENTIAL));
}

/* The event of an operation that reads or follows `store`, and so precedes `later`. */
static struct event event_of(const struct view *now, const struct location *location,
                             struct store *store, event_set later, uint32_t flags) {
  struct event event = {now->seen, now->strong, location->events & ~later};
  event_set acquired = 0;
  if (flags & READS && modelled(flags) & MUZZ_ATOMIC_ACQUIRES)
    acquired = current(&store->released)->seen;
  event.seen |= acquired;
  if (!(flags & WRITES)) event.earlier &= ~store->witnesses | muzz_history.writes;
  if (!is_x86())
    event.strong |= event.seen & location->events;
  else if (flags & WRITES || is_locked(flags))
    event.strong = event.seen;
  else if (store->origin.thread != muzz_current->number) /* or it comes from the store buffer */
    event.strong |= acquired;
  return event;
}

static uint32_t count_of(event_set events) {
  return __builtin_popcountl(events >> 64) + __builtin_popcountl((uint64_t)events);
}

/* Lists the stores that the operation may pass over last, the newest first.
 *
 * Passing over a store that nothing ties to this thread is the same as having run before it, which
 * another schedule does. So only what no interleaving explains is listed. Each execution that the
 * model allows has an order of its events in which that is enough. */
static uint32_t list_choices(const struct operation *operation, struct store **choices) {
  const struct location *location = operation->location;
  const struct view *now = &muzz_own_views()->now;
  event_set later = 0, reordered = location->events & muzz_history.reordered;
  uint32_t count = 0;
  for (struct store *newer = location->newest; newer->older; newer = newer->older) {
    later |= newer->witnesses;
    if (later & now->seen) break;
    struct store *store = newer->older;
    uint32_t flags = operation->flags;
    if (flags & MUZZ_ATOMIC_COMPARES && store->origin.value != operation->expected)
      flags = failed(flags);
    if (flags & WRITES && newer->flags & READS) continue;
    if (!(later & now->past) && !(flags & WRITES ? reordered : reordered & muzz_history.writes))
      continue;
    if (count_of(store->witnesses & reordered & now->seen) >= MOST_REPEATS) continue;
    struct event event = event_of(now, location, store, later, flags);
    if (!muzz_closes_cycle(&event, modelled(flags), later)) choices[count++] = newer;
  }
  return count;
}

/* Whether list_choices would offer something to a load, if its location were not opaque. The newest
 * store is enough to look at, since each of the others is the newest in some other schedule. */
static bool could_miss_newest(const struct operation *operation) {
  const struct location *location = operation->location;
  const struct view *now = &muzz_own_views()->now;
  event_set later = location->newest->witnesses;
  if (operation->flags & WRITES || !(later & muzz_history.writes)) return false;
  if (later & now->seen || !(later & now->past)) return false;
  struct event event = event_of(now, location, &(struct store){0}, later, operation->flags);
  return !muzz_closes_cycle(&event, modelled(operation->flags), later);
}

/* The plan's value. Most chances come at a few sites where staleness is harmless, such as a queue's
 * indices. So a site's odds fall once it has had several, and a rare site keeps its own. */
static uint32_t aim(enum muzz_decision_kind kind, uint32_t site, uint32_t count) {
  enum { SLOTS = 64, FULL_ODDS = 8 };
  static struct {
    uint32_t site, chances;
  } slots[SLOTS];
  if (!muzz_strategy || muzz_following()) return 0;
  __typeof__(*slots) *slot = &slots[site % SLOTS];
  slot->chances = slot->site == site ? slot->chances + 1 : 1;
  slot->site = site;
  if (muzz_random_below(slot->chances) >= FULL_ODDS || !muzz_draw_odds(kind)) return 0;
  return 1 + muzz_random_below(count);
}

static void record_choice(const struct operation *operation) {
  struct muzz_record *record = &muzz_shared->record;
  const struct muzz_stored *seen = &operation->store->origin;
  if (muzz_flags & MUZZ_RUN_TRACE && operation->flags & READS)
    record->steps[record->step_count - 1].value = seen->value;
  if (muzz_flags & MUZZ_RUN_RECORD && record->reordering_count < MUZZ_MAX_REORDERINGS)
    record->reorderings[record->reordering_count++] =
        (struct muzz_reordering){(uintptr_t)operation->address,
                                 muzz_steps - 1,
                                 muzz_current->number,
                                 operation->site,
                                 operation->flags,
                                 *seen,
                                 operation->newer->origin};
}

void muzz_place_operation(struct operation *operation, bool may_choose) {
  bool is_opaque = operation->flags & MUZZ_ATOMIC_OPAQUE || operation->size > sizeof(uint64_t);
  /* Nothing that comes before the first store which could be missed can matter. */
  if (!muzz_has_history() && (!(operation->flags & WRITES) || muzz_live_count == 1)) return;
  muzz_make_room();
  struct location *location = muzz_location_at(operation->address, operation->size, is_opaque);
  operation->origin = muzz_history.origin;
  operation->location = location;
  operation->store = location->newest;
  if (muzz_unlikely(muzz_exploring) && location->is_opaque && could_miss_newest(operation))
    muzz_withhold(MUZZ_ESCAPE_UNTRIED_LOAD);
  if (!may_choose || location->is_opaque || !location->newest->older) return;
  struct store *choices[WINDOW];
  uint32_t count = list_choices(operation, choices);
  if (muzz_likely(!count)) return;
  __muzz_site = operation->site;
  int kind = operation->flags & READS ? MUZZ_DECISION_STALE : MUZZ_DECISION_OVERTAKEN;
  uint32_t chosen = muzz_decide_aimed(kind, count + 1, aim(kind, operation->site, count));
  if (!chosen) return;
  operation->newer = choices[chosen - 1];
  operation->store = operation->newer->older;
  /* What the thread does next then counts as a new interleaving, and the search builds on it. */
  muzz_current->history = muzz_mix(operation->newer->origin.site, operation->site);
  record_choice(operation);
}

/* Whether an earlier event has all the edges that a load of the newest store would add. Leaving
 * such loads out keeps a spin loop from pushing everything else out of the window. */
static bool adds_nothing(const struct event *load, const struct store *store, uint32_t flags) {
  bool is_sequential = flags & MUZZ_ATOMIC_SEQUENTIAL;
  event_set ordered = is_sequential ? muzz_history.sequential : muzz_history.fences;
  event_set alike = is_sequential ? muzz_own_views()->now.strong & ordered : load->seen;
  if (!(store->witnesses & alike)) return false;
  uint32_t index = latest_of(store->witnesses & alike);
  event_set before = (load->strong & ordered) | (load->seen & muzz_history.fences);
  return !(before & ~(muzz_history.events[index].strong | only(index)));
}

/* Returns the bit of the new event, or 0 if there is none. */
static event_set log_event(const struct operation *operation, const struct event *event,
                           event_set later, uint32_t flags) {
  if (!later && !(flags & WRITES) && adds_nothing(event, operation->store, flags)) return 0;
  event_set own = muzz_add_event(event);
  for (event_set rest = later; rest; rest ^= only(latest_of(rest)))
    muzz_history.events[latest_of(rest)].earlier |= own;
  operation->location->events |= own;
  if (flags & WRITES) muzz_history.writes |= own;
  if (flags & MUZZ_ATOMIC_SEQUENTIAL) muzz_history.sequential |= own;
  if (later) muzz_history.reordered |= own;
  return own;
}

static struct store *add_store(const struct operation *operation, event_set own, uint32_t flags) {
  struct muzz_views *views = muzz_own_views();
  struct location *location = operation->location;
  struct store *store = muzz_new_store(operation->store);
  store->witnesses = own;
  store->flags = flags;
  store->origin = (struct muzz_stored){0, muzz_steps - 1, muzz_current->number, operation->site};
  store->released = *(flags & MUZZ_ATOMIC_RELEASES ? &views->now : current(&views->fenced));
  /* An update continues a release sequence, and so may a store that covers only part of another. */
  if (flags & READS || location->is_opaque) join_views(&store->released, &store->older->released);
  *(operation->newer ? &operation->newer->older : &location->newest) = store;
  if (location->is_opaque)
    muzz_drop_older(store);
  else if (!operation->newer)
    muzz_save_order(&store->older->order, operation->address);
  return store;
}

/* Whether the latest event is a store that the current thread made there in the same way, and
 * the thread has seen nothing since. No other thread can tell such a pair from one store, but by
 * reading the first value. */
static bool repeats_store(const struct operation *operation, const struct view *now,
                          uint32_t flags) {
  const struct store *store = operation->store;
  if (operation->newer || !muzz_history.count || !operation->site || store->flags != flags ||
      store->origin.thread != muzz_current->number)
    return false;
  event_set own = only(muzz_history.count - 1);
  const struct event *event = &muzz_history.events[muzz_history.count - 1];
  return store->witnesses == own && own & muzz_history.writes && now->seen == (event->seen | own) &&
         !(now->strong & ~(event->strong | own));
}

/* A hot loop's stores become one, which also keeps them from pushing all else out of the window. */
static struct store *merge_store(const struct operation *operation, uint32_t flags) {
  struct muzz_views *views = muzz_own_views();
  struct store *store = operation->store;
  join_views(&store->released, flags & MUZZ_ATOMIC_RELEASES ? &views->now : &views->fenced);
  store->origin.step = muzz_steps - 1;
  store->origin.site = operation->site;
  muzz_history.time = muzz_now;
  return store;
}

struct store *muzz_add_operation(const struct operation *operation, uint32_t given) {
  struct muzz_views *views = muzz_own_views();
  struct view *now = &views->now;
  uint32_t flags = modelled(given);
  if (muzz_is_long_run() && flags & WRITES && !muzz_exploring &&
      repeats_store(operation, now, flags))
    return merge_store(operation, flags);
  struct location *location = operation->location;
  struct store *store = operation->store, *written = NULL;
  event_set later = 0;
  for (const struct store *newer = location->newest; newer != store; newer = newer->older)
    later |= newer->witnesses;
  struct event event = event_of(now, location, store, later, given);
  event_set own = log_event(operation, &event, later, flags);

  if (flags & READS)
    join_views(flags & MUZZ_ATOMIC_ACQUIRES ? now : &views->pending, &store->released);
  now->seen |= own;
  now->past |= own | (flags & WRITES ? location->past : location->written_past);
  location->past |= now->past;
  if (flags & WRITES) {
    location->written_past |= now->past;
    written = add_store(operation, own, flags);
  } else {
    store->witnesses |= own;
  }
  if (!is_x86())
    now->strong |= own;
  else if (is_locked(given) || !(flags & WRITES))
    now->strong |= event.strong | own;
  return written;
}
