/* The hooks for atomic operations and fences. */
#include "choices/choices.h"
#include "detect/accesses.h"
#include "explore/explore.h"
#include "history.h"

/* No other thread runs between an operation's two hooks, so one of each of these is enough. If the
 * operation faults and a handler makes others meanwhile, its store is taken for a plain one. */
static struct operation operation;
static struct store *written;
static bool is_comparing, fails_spuriously;
/* What an operation works on when it does not take the newest store, or has to fail. */
static _Alignas(16) uint64_t elsewhere[2];

static bool keeps_history(void) { return muzz_history.model != MUZZ_MODEL_SC; }

/* The order that the explanation of a finding is trying out at a site. */
static uint32_t strengthened(uint32_t site, uint32_t flags) {
  const struct muzz_control *control = &muzz_shared->control;
  for (uint32_t i = 0; i < control->stronger_count; i++)
    if (control->stronger[i].site == site) flags |= control->stronger[i].flags;
  return flags;
}

static void leave_unseen_code(void) {
  if (muzz_likely(!__muzz_crossed)) return;
  muzz_settle_history();
  __muzz_crossed = false;
}

static bool is_in_history(void) {
  return operation.location && operation.origin == muzz_history.origin;
}

static void finish(uint32_t flags) {
  const struct operation *own = &operation;
  written = is_in_history() ? muzz_add_operation(own, flags) : NULL;
  if (muzz_unlikely(own->newer))
    muzz_race_older(own->site, own->address, own->size, flags, &own->store->order,
                    written ? &written->order : NULL);
  else
    muzz_race_atomic(own->site, own->address, own->size, flags);
  if (own->location && own->location->is_opaque) written = NULL;
}

MUZZ_ALIGNS_STACK const void *__muzz_atomic(uint32_t site, const void *address, uint32_t size,
                                            uint32_t flags, uint64_t expected) {
  if (!muzz_scheduling) return address;
  leave_unseen_code();
  bool writes = flags & MUZZ_ATOMIC_WRITES, compares = flags & MUZZ_ATOMIC_COMPARES;
  if (!(flags & MUZZ_ATOMIC_ASSEMBLY && muzz_is_format_1()))
    muzz_access_point(!writes                     ? MUZZ_OP_ATOMIC_READ
                      : flags & MUZZ_ATOMIC_READS ? MUZZ_OP_ATOMIC_UPDATE
                                                  : MUZZ_OP_ATOMIC_WRITE,
                      site, address, size, writes && !compares);
  MUZZ_EXPLORE(atomic(flags));
  operation = (struct operation){address, site, size, flags, expected};
  if (keeps_history() && muzz_may_be_mapped(address)) {
    operation.flags = flags = strengthened(site, flags);
    if (flags & MUZZ_ATOMIC_FENCE_BEFORE) muzz_weak_fence(MUZZ_ATOMIC_FULL_FENCE);
    muzz_place_operation(&operation, true);
  }
  is_comparing = compares;
  fails_spuriously = false;
  if (!compares) finish(flags);
  if (muzz_unlikely(operation.newer)) {
    elsewhere[0] = operation.store->origin.value;
    return elsewhere;
  }
  /* Of a wider value, only the first half is compared here. A failure is allowed in any case. */
  if (!(flags & MUZZ_ATOMIC_MAY_FAIL) || !muzz_may_be_mapped(address) ||
      muzz_value_at(address, size) != expected || size > sizeof elsewhere ||
      !muzz_fails(MUZZ_DECISION_EXCHANGE))
    return address;
  fails_spuriously = true;
  muzz_copy(elsewhere, address, size);
  return elsewhere;
}

MUZZ_ALIGNS_STACK void __muzz_written(void) {
  if (!muzz_scheduling || !keeps_history()) return;
  if (written && is_in_history())
    written->origin.value =
        muzz_value_at(operation.newer ? elsewhere : operation.address, operation.size);
  written = NULL;
  if (operation.flags & MUZZ_ATOMIC_FENCE_AFTER) muzz_weak_fence(MUZZ_ATOMIC_FULL_FENCE);
}

MUZZ_ALIGNS_STACK uint32_t __muzz_compared(uint32_t swapped) {
  if (!muzz_scheduling || !is_comparing) return swapped;
  is_comparing = false;
  if (fails_spuriously) swapped = false;
  if (!swapped) MUZZ_EXPLORE(failed_exchange());
  finish(swapped ? operation.flags : failed(operation.flags));
  __muzz_written();
  return swapped;
}

MUZZ_ALIGNS_STACK void __muzz_fence(uint32_t site, uint32_t flags) {
  (void)site;
  if (!muzz_scheduling) return;
  leave_unseen_code();
  muzz_race_fence(flags);
  muzz_weak_fence(flags);
}

/* An access that is no atomic operation of the program's, but can order threads like one. */
static void note_access(const void *address, uint32_t size, uint32_t flags) {
  struct operation access = {address, 0, size, flags};
  muzz_place_operation(&access, false);
  if (access.location) muzz_add_operation(&access, flags);
}

MUZZ_GUARDED MUZZ_ALIGNS_STACK void __muzz_volatile(const void *address, uint32_t size,
                                                    uint32_t flags) {
  if (!muzz_scheduling) return;
  MUZZ_EXPLORE(atomic(flags));
  note_access(address, size, flags);
}

void muzz_weak_racy_write(void) { __muzz_has_history |= keeps_history(); }

void muzz_weak_futex(const uint32_t *word) { note_access(word, sizeof *word, MUZZ_ATOMIC_READS); }
