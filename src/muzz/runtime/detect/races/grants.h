/* Grants, which let instrumented code skip the race detector. grants.c describes them. */
#pragma once
#include "shadow.h"

/* A site is hot from this many calls of a hook on, with no switch or release in between. */
enum { HOT = 3 };
/* A longer list would only mean more memory to clear. */
enum { MOST_GRANTS = 1 << 16 };

/* A run of granules, by their number in the address space. */
struct grant {
  uint64_t first : 48, count : 16;
};

#pragma GCC visibility push(hidden)

extern struct muzz_grants {
  uint32_t count;
  uint64_t cold; /* the heat of a site that has made no call since the latest revocation */
} muzz_grants;

/* Takes back the grants on some lines of the page at `address`. */
void muzz_revoke_lines(uintptr_t address, uint64_t lines);
/* Tries to check and grant the memory around a hot site's access along with it. */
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

static inline uint64_t *heat_of(uint32_t site) { return (uint64_t *)HEAT_START + site; }

/* Counts a call of a hook from this site, and says whether it is time to try muzz_widen. */
static inline bool warm_up(uint32_t site) {
  uint64_t *heat = heat_of(site);
  if (*heat < muzz_grants.cold - UINT8_MAX) *heat = muzz_grants.cold;
  return ++*heat >= muzz_grants.cold + HOT;
}

/* Grants a granule that the current segment has wholly read, or written. */
static inline void grant_if_covered(const struct cell *cell, uintptr_t address, bool writes) {
  uint64_t own = writes ? cell->write : cell->read;
  if ((own & BYTES) != BYTES || muzz_grants.count == MOST_GRANTS) return;
  ((struct grant *)GRANT_LIST_START)[muzz_grants.count++] = (struct grant){address / GRANULE, 1};
  *grant_at(address, false) = *grant_at(address, writes) = (uint8_t)MUZZ_GRANTED;
}

/* After check_short. */
static inline void grant_short(uintptr_t start, uint64_t size, bool writes) {
  for (uintptr_t address = start & -GRANULE; address < start + size; address += GRANULE) {
    const struct cell *cell = cell_at(page_entry(address), address);
    bool has_written = is_own_segment(cell->write) && (cell->write & BYTES) == BYTES;
    if (has_written || (!writes && is_own_segment(cell->read)))
      grant_if_covered(cell, address, has_written);
  }
}

/* Does the whole check of most accesses within one granule. Returns false if there is more to do.
 */
static inline __attribute__((always_inline)) bool check_quickly(uint32_t site, uintptr_t address,
                                                                uint64_t size, bool writes) {
  if (size - 1 >= GRANULE - address % GRANULE) return false;
  if (*grant_at(address, writes) == (uint8_t)__muzz_watching) return true;
  struct page *page = page_entry(address);
  if (!enter_lines(page, line_at(address), writes) || warm_up(site)) return false;
  struct cell *cell = cell_at(page, address);
  if (!extend_cell(cell, site, ((1U << size) - 1) << address % GRANULE, writes)) return false;
  grant_if_covered(cell, address, writes);
  return true;
}
