/* The part of the model that views alone cannot check: that some total order of the seq_cst
 * operations and fences exists. It need not be the order in which they ran.
 *
 * That is so unless RC11's relation psc has a cycle. An event that takes the newest store has no
 * edge to an earlier one, so only the others need this search. x86-TSO has the same form, with
 * every event in the order and no edge from a store to its thread's later loads. */
#include "history.h"

/* The union of one field over a set of events. */
#define GATHER(field, set)                                                                         \
  ({                                                                                               \
    event_set all_ = 0;                                                                            \
    for (event_set rest_ = (set); rest_; rest_ ^= only(latest_of(rest_)))                          \
      all_ |= muzz_history.events[latest_of(rest_)].field;                                         \
    all_;                                                                                          \
  })

/* The events from which a path of psc leads on to where the search began. */
struct paths {
  event_set ordered; /* any edge of RC11's scb into one of these leads there */
  event_set fenced;  /* these happen before a fence that does */
};

/* The nodes of psc that have an edge through one of `sources`, each the start of an edge of scb. */
static event_set nodes_before(event_set sources) {
  event_set fences = muzz_history.fences;
  return (sources & muzz_history.sequential) | (fences ? GATHER(seen, sources) & fences : 0);
}

static struct paths search_back(event_set nodes) {
  struct paths paths = {0};
  for (event_set done = 0, sources = 0; nodes; nodes &= ~done) {
    done |= nodes;
    event_set fenced = GATHER(seen, nodes & muzz_history.fences) & ~paths.fenced;
    event_set ordered = (nodes | fenced) & ~paths.ordered;
    paths.fenced |= fenced;
    paths.ordered |= ordered;
    event_set scb = GATHER(strong, ordered) | GATHER(earlier, ordered & muzz_history.writes);
    /* Between two fences, any edge of coherence counts. */
    event_set coherent = GATHER(seen, GATHER(earlier, fenced)) | fenced;
    nodes = nodes_before(scb & ~sources) | (coherent & muzz_history.fences);
    sources |= scb;
  }
  return paths;
}

bool muzz_closes_cycle(const struct event *event, uint32_t flags, event_set later) {
  event_set later_writes = later & muzz_history.writes;
  if (event->seen & muzz_history.fences) {
    struct paths paths = search_back(event->seen & muzz_history.fences);
    if (paths.ordered & later_writes || paths.fenced & later) return true;
  }
  if (!(flags & MUZZ_ATOMIC_SEQUENTIAL)) return false;
  event_set sources = event->strong | (flags & MUZZ_ATOMIC_WRITES ? event->earlier : 0);
  return search_back(nodes_before(sources)).ordered & later_writes;
}
