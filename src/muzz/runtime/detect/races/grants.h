/* Grants, which let instrumented code skip the race detector. grants.c describes them. */
#pragma once
#include "shadow.h"

/* After this many checks for which one grant could have served, the thread is taken to be busy. */
enum { BUSY = 12 };
/* A site's wide accesses linger until it is first narrowed, and in the end it makes none. A site
 * that writes gets there one step sooner. */
enum { BRIEF = 1, EXACT = 5 };
/* A longer list would only mean more memory to clear. */
enum { MOST_GRANTS = 1 << 16 };

/* A run of granules, by their number in the address space. */
struct grant {
  uint64_t first : 48, count : 16;
};

#pragma GCC visibility push(hidden)

extern struct muzz_grants {
  bool may_widen;
  uint32_t count;
  uint64_t checks;         /* since the latest switch */
  uint64_t earlier_checks; /* those of them that came before the current segment */
} muzz_grants;

/* Takes back the grants on some lines of the page at `address`. */
void muzz_revoke_lines(uintptr_t address, uint64_t lines);
/* Tries to check and grant the memory around an access along with it. */
bool muzz_widen(uint32_t site, uintptr_t address, uint64_t size, bool writes);

#pragma GCC visibility pop

static inline uint8_t *grant_at(uintptr_t address, bool writes) {
  return (uint8_t *)MUZZ_GRANTS(writes) + (address & ((1UL << 47) - 1)) / GRANULE;
}

/* For an access of 1 to SHORT bytes. */
static inline bool is_granted(uintptr_t address, uint64_t size, bool writes) {
  uint64_t grants;
  __builtin_memcpy(&grants, grant_at(address, writes), sizeof grants);
  uint64_t refused = grants ^ ((uint64_t)__muzz_watching << 32 | __muzz_watching);
  return !(refused << (56 - (address % GRANULE + size - 1) / GRANULE * 8));
}

static inline uint64_t checks_to_save(uint32_t narrowing) {
  return muzz_grants.checks - (narrowing >= BRIEF ? muzz_grants.earlier_checks : 0);
}

/* Grants a granule that the current segment has wholly read, or written. */
static inline void grant_if_covered(const struct cell *cell, uintptr_t address, bool writes) {
  uint64_t own = writes ? cell->write : cell->read;
  if ((own & ~BELOW_STAMP) + (own & BYTES) != muzz_view.stamp + BYTES ||
      muzz_grants.count == MOST_GRANTS)
    return;
  ((struct grant *)GRANT_LIST_START)[muzz_grants.count++] = (struct grant){address / GRANULE, 1};
  *grant_at(address, false) = *grant_at(address, writes) = (uint8_t)MUZZ_GRANTED;
}

/* Does the whole check of most short accesses within one page, or else returns false. Checking part
 * of one twice does no harm. */
static inline __attribute__((always_inline)) bool check_and_grant(uint32_t site, uintptr_t address,
                                                                  uint64_t size, bool writes) {
  if (++muzz_grants.checks > BUSY && muzz_grants.may_widen) {
    uint32_t narrowing = muzz_shared->seen.roles[site] / NARROWED;
    if (narrowing < EXACT - writes && checks_to_save(narrowing) > BUSY &&
        muzz_widen(site, address, size, writes))
      return true;
  }
  struct page *page = page_entry(address);
  uint64_t lines = lines_of(address, address + size);
  if (page->admitted != muzz_view.ticket) muzz_admit(site, address, lines, writes);
  if (page->closed[writes] & lines) return false;
  page->used |= lines;
  struct cell *cell = cell_at(page, address);
  uint64_t bytes = ((1UL << size) - 1) << address % GRANULE;
  do {
    if (!extend_cell(cell, site, bytes & BYTES, writes) &&
        !update_cell(cell, site, bytes & BYTES, writes))
      return false;
    grant_if_covered(cell++, address, writes);
    address += GRANULE;
  } while (bytes >>= GRANULE);
  return true;
}
