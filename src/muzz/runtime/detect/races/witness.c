/* Evidence that a suspect pair of accesses is a race. There are two kinds.
 *
 * If one thread makes its access while another stands just before a conflicting one, nothing orders
 * the two, whatever any library does. hold.c brings that about.
 *
 * An atomic with too weak an order keeps the two apart in time, and still leaves them racing. That
 * is certain if they stay unordered in a run with MUZZ_RUN_PROVE, where all unseen code is taken to
 * synchronise with all other unseen code. */
#ifdef MUZZ_FAST
#include "callers.h"
#include "cells.h"
#include "detect/memory/shadow.h"
#include "scheduler/sets.h"

enum {
  /* Powers of two, and at least twice what is put into each table. */
  PAIR_SLOTS = 4 * MUZZ_MAX_SUSPECTS,
  STACK_SLOTS = 2048,
  /* Unwinding takes microseconds. So a site that has run this often in a thread keeps its latest
   * stack for as long as the stack pointer is the same, and a run unwinds only so many times. */
  EXACT_STACKS = 16,
  MAX_UNWINDINGS = 20000,
  MAX_ALLOWED = 256,
  /* A getter that is not inlined races at the same two sites for each of its callers. So while the
   * record is mostly empty, it takes a race for this many addresses, and a suspect for each
   * caller. */
  ADDRESSES_OF_A_RACE = 16,
  CALLERS_OF_A_SUSPECT = 256,
};
enum evidence { SUSPECTED, SIMULTANEOUS, WEAKLY_ORDERED };

/* The latest stack of one thread at one site. */
struct kept_stack {
  uint64_t key;
  const void *frame;
  uint32_t count;
  struct muzz_stack stack;
};

static struct recorded_pair {
  uint64_t key;
  uint64_t occasion; /* its address, or a hash of its callers */
} *recorded_pairs;
static struct kept_stack **kept_stacks;
static uint32_t kept_count, unwindings;

static struct allowed {
  uintptr_t start, size;
} *allowed;
static uint32_t allowed_count;

__attribute__((noinline)) void muzz_on_race(void) { __asm__ volatile(""); }

void muzz_race_allow(const void *start, size_t size) {
  if (!allowed) allowed = muzz_allocate(MAX_ALLOWED * sizeof *allowed);
  allowed[allowed_count++ % MAX_ALLOWED] = (struct allowed){(uintptr_t)start, size};
}

static bool is_allowed(uintptr_t address) {
  for (uint32_t i = 0; i < allowed_count && i < MAX_ALLOWED; i++)
    if (address - allowed[i].start < allowed[i].size) return true;
  return false;
}

/* Whether the record lacks this pair, which it is then taken to have. */
static bool is_new(enum evidence evidence, uint32_t first, uint32_t second, uint64_t occasion,
                   uint32_t most) {
  if (!recorded_pairs) recorded_pairs = muzz_allocate(PAIR_SLOTS * sizeof *recorded_pairs);
  uint64_t key = muzz_mix((uint64_t)first << 32 | second, evidence) | 1;
  uint32_t slot = (key >> 32) % PAIR_SLOTS;
  for (; recorded_pairs[slot].key; slot = (slot + 1) % PAIR_SLOTS)
    if (recorded_pairs[slot].key == key && (recorded_pairs[slot].occasion == occasion || !--most))
      return false;
  recorded_pairs[slot] = (struct recorded_pair){key, occasion};
  return true;
}

static struct kept_stack **slot_for_stack(uint64_t key) {
  if (!kept_stacks) kept_stacks = muzz_allocate(STACK_SLOTS * sizeof(void *));
  uint32_t slot = muzz_mix(key, 0) % STACK_SLOTS;
  while (kept_stacks[slot] && kept_stacks[slot]->key != key) slot = (slot + 1) % STACK_SLOTS;
  return &kept_stacks[slot];
}

/* By the time that a weak atomic shows a race, the first thread has long left its access. */
static void keep_stack(uint32_t site) {
  uint64_t key = (uint64_t)muzz_current->number << 32 | site;
  struct kept_stack **slot = slot_for_stack(key);
  if (unwindings == MAX_UNWINDINGS || (!*slot && kept_count == STACK_SLOTS / 2)) return;
  if (!*slot) *slot = muzz_allocate(sizeof **slot), kept_count++;
  struct kept_stack *kept = *slot;
  if (kept->count++ >= EXACT_STACKS && kept->frame == __builtin_frame_address(0)) return;
  kept->key = key;
  kept->frame = __builtin_frame_address(0);
  unwindings++;
  muzz_capture_aside(muzz_current, &kept->stack);
}

static void describe(struct muzz_racing_access *access, const struct muzz_attempt *attempt,
                     uint32_t thread) {
  access->address = attempt->address;
  access->size = attempt->size;
  access->thread = thread;
  access->site = attempt->site;
  access->writes = attempt->writes;
  access->is_atomic = attempt->is_atomic;
  access->frees = attempt->frees;
  access->stack.depth = 0;
}

/* The next place in the record, or null if it has this race already, or is full. */
static struct muzz_race *new_race(enum evidence evidence, uint32_t first, uint32_t second,
                                  uintptr_t address) {
  struct muzz_record *record = &muzz_shared->record;
  if (!(muzz_flags & MUZZ_RUN_RECORD) || record->race_count == MUZZ_MAX_RACES ||
      !is_new(evidence, first, second, address,
              record->race_count < MUZZ_MAX_RACES / 4 ? ADDRESSES_OF_A_RACE : 1))
    return NULL;
  struct muzz_race *race = &record->races[record->race_count];
  race->link = (struct muzz_weak_link){0};
  race->step = muzz_steps;
  return race;
}

static void finish_race(void) {
  struct muzz_record *record = &muzz_shared->record;
  struct muzz_race *race = &record->races[record->race_count++];
  bool is_first_lower = race->first.address < race->second.address;
  muzz_describe_place(is_first_lower ? race->second.address : race->first.address, &race->place);
  muzz_on_race();
}

static void record_weak_race(const struct entry *earlier, uintptr_t address,
                             const struct muzz_attempt *attempt) {
  const struct muzz_weak_link *link = muzz_weak_link_from(earlier->access);
  uint32_t site = site_of(earlier->access);
  /* Without its step, neither the thread nor the site of the earlier access is known for sure. */
  if (!link || earlier->step == UINT32_MAX) return;
  struct muzz_race *race = new_race(WEAKLY_ORDERED, site, attempt->site, address);
  if (!race) return;
  race->link = *link;
  uint64_t bytes = earlier->access & BYTES;
  struct muzz_attempt first = {site, (address & -GRANULE) + __builtin_ctzl(bytes),
                               __builtin_popcountl(bytes), earlier->access & IS_WRITE,
                               earlier->access & IS_ATOMIC};
  describe(&race->first, &first, earlier->thread);
  const struct kept_stack *kept = *slot_for_stack((uint64_t)earlier->thread << 32 | site);
  if (kept) muzz_copy(&race->first.stack, &kept->stack, sizeof kept->stack);
  describe(&race->second, attempt, muzz_current->number);
  muzz_capture_aside(muzz_current, &race->second.stack);
  finish_race();
}

void muzz_suspect(const struct entry *earlier, uintptr_t base, const struct muzz_attempt *attempt) {
  uintptr_t address = base + __builtin_ctzl(earlier->access & BYTES);
  if (address < attempt->address) address = attempt->address;
  if (is_allowed(address)) return;
  uint32_t site = site_of(earlier->access);
  muzz_note_pair(MUZZ_PAIR_RACE, site, attempt->site);
  uint64_t caller;
  const struct muzz_stack *stack = muzz_find_caller(attempt->site, address, &caller);
  if (stack) muzz_note_caller(site, attempt->site, caller);
  if (muzz_likely(!(muzz_flags & MUZZ_RUN_RECORD))) return;
  struct muzz_record *record = &muzz_shared->record;
  if (record->suspect_count < MUZZ_MAX_SUSPECTS &&
      is_new(SUSPECTED, site, attempt->site, caller,
             record->suspect_count < MUZZ_MAX_SUSPECTS / 4 ? CALLERS_OF_A_SUSPECT : 1)) {
    struct muzz_suspect *suspect = &record->suspects[record->suspect_count++];
    suspect->first = site;
    suspect->second = attempt->site;
    suspect->step = earlier->step;
    suspect->rival = muzz_current->number;
    suspect->stack.depth = 0;
    if (stack) muzz_copy(&suspect->stack, stack, sizeof *stack);
  }
  if (muzz_flags & MUZZ_RUN_PROVE) record_weak_race(earlier, address, attempt);
}

/* The access that a thread will make as soon as it runs again. Its size is 0 if there is none. */
static struct muzz_attempt next_access(const struct muzz_thread *thread) {
  struct muzz_attempt next = {thread->site, (uintptr_t)thread->object, 1, false, true};
  switch (thread->unchecked ? MUZZ_OP_YIELD : thread->op) {
  case MUZZ_OP_READ:
  case MUZZ_OP_WRITE:
    next.is_atomic = false;
    __attribute__((fallthrough));
  case MUZZ_OP_ATOMIC_READ:
  case MUZZ_OP_ATOMIC_WRITE:
  case MUZZ_OP_ATOMIC_UPDATE:
    next.size = thread->access_bytes;
    next.writes = thread->access_writes;
    return next;
  case MUZZ_OP_DESTROY:
    next.is_atomic = false;
    next.writes = true;
    return next;
  /* A thread that is woken from a condition wait or a barrier does not touch it again. */
  case MUZZ_OP_LOCK:
  case MUZZ_OP_TRY_LOCK:
  case MUZZ_OP_READ_LOCK:
  case MUZZ_OP_WRITE_LOCK:
  case MUZZ_OP_UNLOCK:
  case MUZZ_OP_SIGNAL:
  case MUZZ_OP_BROADCAST:
  case MUZZ_OP_SEMAPHORE_WAIT:
  case MUZZ_OP_SEMAPHORE_POST:
    return next;
  default:
    return (struct muzz_attempt){0};
  }
}

static bool conflict(const struct muzz_attempt *one, const struct muzz_attempt *other) {
  return one->size && other->size && one->address < other->address + other->size &&
         other->address < one->address + one->size && (one->writes || other->writes) &&
         !(one->is_atomic && other->is_atomic);
}

void muzz_look_for_witness(const struct muzz_attempt *attempt) {
  if (muzz_flags & MUZZ_RUN_RECORD && __muzz_program.levels[attempt->site]) {
    muzz_shared->record.visited[attempt->site] = true;
    if (muzz_flags & MUZZ_RUN_PROVE) keep_stack(attempt->site);
  }
  MUZZ_EACH_RUNNABLE (other) {
    if (other == muzz_current) continue;
    struct muzz_attempt next = next_access(other);
    if (!conflict(attempt, &next)) continue;
    uintptr_t address = attempt->address > next.address ? attempt->address : next.address;
    if (is_allowed(address)) continue;
    muzz_note_pair(MUZZ_PAIR_WITNESS, attempt->site, next.site);
    muzz_end_hold(other);
    struct muzz_race *race = new_race(SIMULTANEOUS, attempt->site, next.site, address);
    if (!race) continue;
    describe(&race->first, attempt, muzz_current->number);
    describe(&race->second, &next, other->number);
    muzz_capture_aside(muzz_current, &race->first.stack);
    muzz_capture_aside(other, &race->second.stack);
    finish_race();
  }
}
#endif
