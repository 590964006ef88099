/* What shadow.c, which deals in pages and lines, needs of the granules in them. */
#pragma once
#include "explore/explore.h"
#include "shadow.h"

/* What some granules need beside their cell. */
struct granule {
  uintptr_t address; /* 0 while it is free */
  struct entry *entries;
  struct muzz_channel *channels;
  uint32_t next_free;
  /* The list has every access, with its own site and step. That is needed where there is a race:
   * a library's unseen lock may guard one of a segment's accesses and not the next. */
  bool is_precise;
};

struct check {
  const struct muzz_attempt *attempt;
  uint64_t access; /* with no bytes */
  bool is_precise;
};

#pragma GCC visibility push(hidden)

void muzz_empty_granules(void);
struct granule *muzz_find_granule(const struct block *block, uintptr_t address);
struct granule *muzz_make_granule(struct block *block, uintptr_t address);
void muzz_clear_cells(struct block *block, uintptr_t start, uintptr_t end);
/* Reports the races of an access with earlier ones to a granule, and says if there were any. */
bool muzz_races_in_granule(const struct block *block, uintptr_t address, uint64_t bytes,
                           const struct check *check);
/* Does the whole check of an atomic access that follows one just like it, or else returns false. */
bool muzz_renew_entry(const struct block *block, uintptr_t address, uint64_t access);
/* Reports races, and notes the access too. Returns whether the granule's list is precise. */
bool muzz_update_granule(struct block *block, uintptr_t address, uint64_t bytes,
                         const struct check *check);

#pragma GCC visibility pop

static inline bool conflicts(uint64_t access, uint64_t other) {
  return (access | other) & IS_WRITE && !(access & other & IS_ATOMIC);
}

static inline void note_meeting(uint32_t earlier, uint32_t later) {
  if (have_met(earlier, later)) return;
  muzz_shared->seen.roles[earlier] |= EARLIER;
  muzz_shared->seen.roles[later] |= LATER;
  muzz_note_pair(MUZZ_PAIR_SHARED, earlier, later);
}

/* Reports a race with an earlier access to the same bytes, and says whether there was one. */
static inline __attribute__((always_inline)) bool
races_with(const struct entry *earlier, uintptr_t base, const struct check *check) {
  uint64_t access = earlier->access;
  if (!conflicts(access, check->access)) return false;
  if (!muzz_is_before(access)) {
    uint32_t first = site_of(access), second = check->attempt->site;
    if ((first && second) || !(muzz_flags & MUZZ_RUN_EXPLORE))
      return muzz_suspect(earlier, base, check->attempt), true;
    return MUZZ_EXPLORE(hidden_conflict(first ?: second)), false;
  }
  if (muzz_lane_of(access) != muzz_view.lane) note_meeting(site_of(access), check->attempt->site);
  return false;
}

/* Whether all that races with the earlier access would race with the new one too. */
static inline bool replaces(uint64_t access, uint64_t earlier, bool is_precise) {
  if (earlier & ~access & IS_WRITE || access & ~earlier & IS_ATOMIC) return false;
  if (is_own_segment(earlier)) return !is_precise || site_of(earlier) == site_of(access);
  return muzz_is_before(earlier);
}
