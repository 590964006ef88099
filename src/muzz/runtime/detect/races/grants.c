/* Grants: memory that the current thread may access with no call of the race detector.
 *
 * Once a segment's access has been checked and noted, its later ones to the same bytes can show
 * nothing new. So the granule is granted until the thread releases something or another one runs.
 *
 * A loop would still call us once for each granule that it sweeps. So a hot site's access is taken
 * for a *wide* one, to as much of the object around it as no other thread is using, and all of that
 * is granted. This can hide no race, but it can make one up. If a later access conflicts with a
 * wide one, the run is therefore in *doubt*, and is made again with exact accesses only. The site
 * is also *narrowed* for the rest of the campaign, so it can cause only a few such repeats. */
#ifdef MUZZ_FAST
#include "grants.h"
#include "detect/memory/shadow.h"
#include "os/os.h"

/* How many lines a wide access may cover, by how often its site was narrowed. */
static const uint8_t widths[] = {LINES, 8, 1};
/* A site takes whole pages only from this heat on, as granting one costs about ten exact checks. */
enum { VERY_HOT = HOT + 3 };
/* A site that could not be widened makes this many exact checks before it is tried again. */
enum { COOLING = 32 };
/* Each revocation raises the heat that counts as cold by this much, which outdates every site's. */
enum { HEAT_STEP = 1 << 10 };

static struct grant *const grant_list = (struct grant *)GRANT_LIST_START;
/* Like the sites' heat, it has to outlast the reset. Site 0 makes no accesses, so its place is
 * free. */
static uint64_t *const lasting_cold = (uint64_t *)HEAT_START;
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

static __attribute__((noinline)) void clear_list(void) {
  for (const struct grant *grant = grant_list; grant < grant_list + muzz_grants.count; grant++)
    fill((uintptr_t)grant->first * GRANULE, grant->count, true, 0);
  muzz_grants.count = 0;
}

void muzz_revoke_grants(void) {
  muzz_view.touched = NULL;
  if (muzz_grants.count) clear_list();
  muzz_grants.cold = *lasting_cold += HEAT_STEP;
}

void muzz_revoke_lines(uintptr_t address, uint64_t lines) {
  if (!muzz_grants.count) return;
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
  if (!muzz_first_poisoned(first, last - first)) return lines_of(first, last);
  while (start > first && is_unbroken(start)) start -= LINE;
  while (end < last && is_unbroken(end)) end += LINE;
  return lines_of(start, end);
}

/* A run that is recorded or made again has to be exact. A child's doubt would reach nobody. */
static bool may_widen(void) {
  return muzz_on_fibers && muzz_view.ticket != UINT32_MAX && !(muzz_flags & MUZZ_RUN_RECORD) &&
         !muzz_shared->control.repeat && !muzz_os_forked;
}

static bool try_to_widen(const struct muzz_attempt *attempt, bool is_very_hot) {
  uintptr_t start = attempt->address, end = start + attempt->size;
  uint32_t narrowing = muzz_shared->seen.roles[attempt->site] / NARROWED;
  if (!narrowing && !is_very_hot) narrowing = 1;
  if (narrowing >= MUZZ_COUNT(widths) || start / PAGE != (end - 1) / PAGE || end >> 47 ||
      !may_widen())
    return false;
  uint64_t wanted = lines_around(start, end, widths[narrowing]);
  uint64_t lines = muzz_claim_lines(attempt, lines_of(start, end), wanted, narrowing + 1);
  if (!lines) return false;
  if (muzz_grants.count == MOST_GRANTS) clear_list();
  uintptr_t first = (start & -PAGE) + (uintptr_t)__builtin_ctzl(lines) * LINE;
  size_t count = (size_t)__builtin_popcountl(lines) * (LINE / GRANULE);
  grant_list[muzz_grants.count++] = (struct grant){first / GRANULE, count};
  fill(first, count, attempt->writes, (uint8_t)MUZZ_GRANTED);
  return true;
}

bool muzz_widen(uint32_t site, uintptr_t address, uint64_t size, bool writes) {
  uint64_t *heat = heat_of(site), cold = muzz_grants.cold;
  bool is_very_hot = *heat >= cold + VERY_HOT;
  if (is_very_hot) *heat = cold + VERY_HOT;
  if (try_to_widen(&(struct muzz_attempt){site, address, size, writes}, is_very_hot)) return true;
  *heat = cold - COOLING;
  return false;
}

void muzz_doubt(uint32_t site, uint32_t narrowing) {
  uint8_t *roles = &muzz_shared->seen.roles[site];
  if (*roles / NARROWED < narrowing) *roles = *roles % NARROWED + narrowing * NARROWED;
  is_in_doubt = true;
}

bool muzz_is_in_doubt(void) { return is_in_doubt; }
#endif
