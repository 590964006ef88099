/* The order in which threads nest their locks, in a run with MUZZ_RUN_LOCK_ORDER.
 *
 * A run of the search only notices that the order has a cycle. A recorded run lists the
 * acquisitions, from which Python works out whether a cycle could really deadlock. */
#include "lock_order.h"

/* Few threads hold more locks at once than this in all, and the oldest are the ones to ignore. */
enum { MAX_HOLDS = 1024 };
/* Following the order takes time for each of its edges, so a run keeps only so many. */
enum { MAX_EDGES = 4096, SLOTS = 4 * MUZZ_MAX_ACQUISITIONS };
_Static_assert(MAX_EDGES + MUZZ_MAX_ACQUISITIONS < SLOTS, "the table of keys never fills");

static struct hold {
  uint64_t lock;
  const void *object;
  uint32_t thread;
  uint32_t acquisition; /* its index in the record, or MUZZ_MAX_ACQUISITIONS if that was full */
} *holds;
static struct edge {
  uint64_t outer, inner;
  uint32_t place;
  uint32_t search; /* the latest that has followed it */
} *edges;
static struct slot {
  uint64_t key;
  uint32_t value;
} *slots;
static uint32_t hold_count, edge_count, serials;

static struct slot *slot_for(uint64_t key) {
  uint32_t i = key % SLOTS;
  while (slots[i].key && slots[i].key != (key | 1)) i = (i + 1) % SLOTS;
  return &slots[i];
}

static const struct edge *path_between(uint64_t from, uint64_t to, int depth) {
  for (struct edge *edge = edges; depth && edge < edges + edge_count; edge++) {
    if (edge->outer != from || edge->search == edge_count) continue;
    edge->search = edge_count;
    if (edge->inner == to || path_between(edge->inner, to, depth - 1)) return edge;
  }
  return NULL;
}

static void add_edge(uint64_t outer, uint64_t inner, uint32_t place) {
  uint64_t key = muzz_mix(muzz_mix(outer, inner), (uint64_t)place << 32 | muzz_current->number);
  struct slot *slot = slot_for(key);
  if (slot->key || edge_count == MAX_EDGES) return;
  slot->key = key | 1;
  const struct edge *back = path_between(inner, outer, MUZZ_MAX_CYCLE - 1);
  if (back) muzz_note_pair(MUZZ_PAIR_LOCK_CYCLE, back->place, place);
  edges[edge_count++] = (struct edge){outer, inner, place, 0};
}

static uint32_t record_acquisition(uint64_t lock, const void *object, enum muzz_op op,
                                   uint32_t place) {
  struct muzz_record *record = &muzz_shared->record;
  struct muzz_acquisition *new = &record->acquisitions[record->acquisition_count];
  if (record->acquisition_count == MUZZ_MAX_ACQUISITIONS) return MUZZ_MAX_ACQUISITIONS;
  uint64_t key = muzz_mix(muzz_mix(lock, op), (uint64_t)place << 32 | muzz_current->number);
  new->held_count = 0;
  for (uint32_t i = hold_count; i-- && new->held_count < MUZZ_MAX_HELD;) {
    if (holds[i].thread != muzz_current->number) continue;
    new->held[new->held_count++] = holds[i].acquisition;
    key = muzz_mix(key, holds[i].acquisition);
  }
  struct slot *slot = slot_for(key);
  if (slot->key) return slot->value;
  *slot = (struct slot){key | 1, record->acquisition_count};
  new->lock = lock;
  new->object = (uintptr_t)object;
  new->thread = muzz_current->number;
  new->step = muzz_steps - 1;
  new->site = __muzz_site;
  new->op = op;
  muzz_capture_aside(muzz_current, &new->stack);
  return record->acquisition_count++;
}

void muzz_note_acquisition(const void *object, uint32_t *serial, enum muzz_op op) {
  if (!holds) {
    holds = muzz_allocate(MAX_HOLDS * sizeof *holds);
    slots = muzz_allocate(SLOTS * sizeof *slots);
    edges = muzz_allocate(MAX_EDGES * sizeof *edges);
  }
  if (serial && !*serial) *serial = ++serials;
  uint64_t lock = muzz_mix((uintptr_t)object, serial ? *serial : 0);
  /* The depth of the stack tells the callers of a wrapper apart, most of the time. */
  char *top = muzz_current->stack + muzz_current->stack_bytes;
  uint32_t place = muzz_mix(__muzz_site, top - (char *)__builtin_frame_address(0));
  uint32_t acquisition = 0;
  if (muzz_flags & MUZZ_RUN_RECORD) acquisition = record_acquisition(lock, object, op, place);
  /* A thread that only tries a lock does not wait for it. */
  for (uint32_t i = 0; op != MUZZ_OP_TRY_LOCK && i < hold_count; i++)
    if (holds[i].thread == muzz_current->number && holds[i].lock != lock)
      add_edge(holds[i].lock, lock, place);
  if (hold_count == MAX_HOLDS) muzz_note_release(holds[0].object);
  holds[hold_count++] = (struct hold){lock, object, muzz_current->number, acquisition};
}

void muzz_note_release(const void *object) {
  /* Of several readers it is the current thread, but a mutex may be unlocked by any. */
  uint32_t found = hold_count;
  for (uint32_t i = 0; i < hold_count; i++)
    if (holds[i].object == object &&
        (found == hold_count || holds[i].thread == muzz_current->number))
      found = i;
  if (found == hold_count) return;
  for (hold_count--; found < hold_count; found++) holds[found] = holds[found + 1];
}
