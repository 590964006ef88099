/* Grants: memory that the current thread may access with no call of the race detector.
 *
 * Once a segment's access has been checked and noted, its later ones to the same bytes can show
 * nothing new. So the granule is granted until the thread releases something or another one runs.
 *
 * A loop would still call us once for each granule that it sweeps. So once a thread is busy, an
 * access is taken for a *wide* one, to as much of the object around it as no other thread is using,
 * and all of that is granted. Such a grant may also *linger* through releases until the next
 * switch, and the access then counts as made at that switch.
 *
 * Neither can hide a race, but both can make one up. If a later access conflicts with a wide one,
 * the run is therefore in *doubt*. The site is *narrowed* for the rest of the campaign, and the run
 * is made again. So a site can cause only a few such repeats. */
#ifdef MUZZ_FAST
#include "grants.h"
#include "detect/memory/shadow.h"
#include "os/os.h"

/* How many lines a wide access may cover, by how often its site was narrowed. A read may also cover
 * what was written in one piece, as a buffer is handed from thread to thread by a copy. */
static const uint8_t widths[EXACT] = {LINES, LINES, 8, 1, 0};
/* Whole pages are taken only after this many checks, as granting one costs several. */
enum { VERY_BUSY = 2 * BUSY, FIRST_NARROW = 2 };
/* A run with exact accesses only can take ten times as long, so that is the last resort. */
enum { WIDE_REPEATS = 4 };

static struct grant *const grant_list = (struct grant *)GRANT_LIST_START;
static struct grant *const lingering = grant_list + MOST_GRANTS;
static uint32_t lingering_count;
struct muzz_grants muzz_grants;
static bool is_in_doubt;

static void fill(uintptr_t address, size_t count, bool writes, uint8_t value) {
  uint8_t *reads = grant_at(address, false), *both = grant_at(address, writes);
  if (count == 1) {
    *reads = *both = value;
  } else if (count == LINE / GRANULE) {
    *(uint32_t *)reads = *(uint32_t *)both = value ? MUZZ_GRANTED : 0;
  } else {
    muzz_unchecked_fill(reads, value, count);
    if (writes) muzz_unchecked_fill(both, value, count);
  }
}

static __attribute__((noinline)) void clear(const struct grant *list, uint32_t *count) {
  for (const struct grant *grant = list; grant < list + *count; grant++)
    fill((uintptr_t)grant->first * GRANULE, grant->count, true, 0);
  *count = 0;
}

void muzz_revoke_grants(void) {
  muzz_view.touched = NULL;
  if (muzz_grants.count) clear(grant_list, &muzz_grants.count);
  muzz_grants.earlier_checks = muzz_grants.checks;
}

void muzz_stop_lingering(void) {
  muzz_grants.checks = muzz_grants.earlier_checks = 0;
  if (muzz_likely(!lingering_count)) return;
  muzz_use_segment();
  for (const struct grant *grant = lingering; grant < lingering + lingering_count; grant++)
    muzz_end_lingering_spans((uintptr_t)grant->first * GRANULE);
  clear(lingering, &lingering_count);
}

void muzz_drop_grants(void) {
  muzz_revoke_grants();
  if (lingering_count) clear(lingering, &lingering_count);
}

void muzz_revoke_lines(uintptr_t address, uint64_t lines) {
  if (!muzz_grants.count && !lingering_count) return;
  uintptr_t start = (address & -PAGE) + (uintptr_t)__builtin_ctzl(lines) * LINE;
  fill(start, (size_t)__builtin_popcountl(lines) * (LINE / GRANULE), true, 0);
}

/* Whether the object before a line's edge goes on after it. A granule that is partly usable has a
 * small positive shadow, and a poison is negative. */
static bool is_unbroken(uintptr_t edge) {
  const int8_t *shadow = (const int8_t *)muzz_shadow(edge);
  return !shadow[-1] && shadow[0] >= 0;
}

/* The lines of the accessed object, as far as they are in the same `width` aligned ones. */
static uint64_t lines_around(uintptr_t start, uintptr_t end, uintptr_t width) {
  uintptr_t window = width * LINE;
  start &= -LINE, end = MUZZ_ROUND_UP(end, LINE);
  uintptr_t first = start & -window, last = MUZZ_ROUND_UP(end, window);
  if (!is_unbroken(start) && !is_unbroken(end)) return lines_of(start, end);
  if (!muzz_first_poisoned(first, last - first)) return lines_of(first, last);
  while (start > first && is_unbroken(start)) start -= LINE;
  while (end < last && is_unbroken(end)) end += LINE;
  return lines_of(start, end);
}

/* A run that is recorded or explored has to be exact. */
void muzz_begin_grants(void) {
  muzz_grants.may_widen = muzz_on_fibers && muzz_shared->control.repeats <= WIDE_REPEATS &&
                          !(muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_EXPLORE));
}

bool muzz_widen(uint32_t site, uintptr_t start, uint64_t size, bool writes) {
  uintptr_t end = start + size;
  /* A child's doubt would reach nobody. */
  if (end >> 47 || muzz_os_forked) return false;
  uint32_t narrowing = muzz_shared->seen.roles[site] / NARROWED;
  bool lingers = narrowing < BRIEF;
  if (narrowing < FIRST_NARROW)
    narrowing = checks_to_save(narrowing) < VERY_BUSY ? FIRST_NARROW : FIRST_NARROW - 1;
  uint64_t own = lines_of(start, end);
  uint64_t wanted = narrowing >= FIRST_NARROW && !writes ? muzz_lines_written_with(start, own) : 0;
  if (widths[narrowing]) wanted |= lines_around(start, end, widths[narrowing]);
  if (!wanted) return false;
  if (muzz_grants.count == MOST_GRANTS) muzz_revoke_grants();
  if (lingering_count == MOST_GRANTS) muzz_stop_lingering();
  uint64_t lines = muzz_claim_lines(&(struct muzz_attempt){site, start, size, writes},
                                    &(struct muzz_claim){own, wanted, narrowing + 1, lingers});
  if (!lines) return false;
  uintptr_t first = (start & -PAGE) + (uintptr_t)__builtin_ctzl(lines) * LINE;
  size_t count = (size_t)__builtin_popcountl(lines) * (LINE / GRANULE);
  *(lingers ? &lingering[lingering_count++] : &grant_list[muzz_grants.count++]) =
      (struct grant){first / GRANULE, count};
  fill(first, count, writes, (uint8_t)MUZZ_GRANTED);
  return true;
}

void muzz_doubt(uint32_t site, uint32_t narrowing) {
  uint8_t *roles = &muzz_shared->seen.roles[site];
  if (*roles / NARROWED < narrowing) *roles = *roles % NARROWED + narrowing * NARROWED;
  is_in_doubt = true;
}

bool muzz_is_in_doubt(void) { return is_in_doubt; }
#endif
