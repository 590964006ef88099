/* The shadow of memory: for each byte, the earlier accesses that a later one could race with.
 *
 * As in FastTrack, an access replaces those that happen before it, since whatever races with them
 * races with it too. Nothing else is ever dropped. Most granules of eight bytes then need one write
 * and one read, which have a cell to themselves. The rest go in a list. An access to whole lines of
 * 32 bytes needs no cells: it is one span in the list of its page.
 *
 * This header has the common cases, to be inlined into the hooks. */
#pragma once
#include "clocks.h"

/* An access is one word: its stamp, its site, these flags, and a bit for each byte it touched. */
enum {
  BYTES = 0xff,
  IS_ATOMIC = 1 << 8,
  IS_WRITE = 1 << 9,
  HAS_LIST = 1 << 10,  /* in a cell's write: the granule has further accesses */
  ONLY_READS = 1 << 8, /* beside that: they are no concern of a read. No cell's write is atomic. */
  IS_WIDE = 1 << 10,   /* in a span: it covers more than was accessed, as grants.c explains */
  SITE_SHIFT = 11,
};
_Static_assert(MUZZ_MAX_SITES == 1UL << (STAMP_SHIFT - SITE_SHIFT), "sites fill their field");

/* No line holds bytes of two heap blocks or globals, as their redzones are at least as long. A page
 * is as many lines as a word has bits, and so is half of one of the kernel's. */
enum { GRANULE = 8, LINE = 32, LINES = 64, PAGE = LINES * LINE, GRANULES = PAGE / GRANULE };
/* The bits for the bytes of an access this long fit in one word, wherever it begins. */
enum { SHORT = 56 };
/* In `seen.roles`: what has been reported of a site, and above that how often it was narrowed. */
enum { EARLIER = 1, LATER = 2, NARROWED = 4 };

struct cell {
  uint64_t write, read;
};

struct block {
  struct cell cells[GRANULES];
  uint32_t granules[GRANULES]; /* indices of `struct granule`s, which may be out of date */
};

/* An access in a list. The thread and the step are known only where the list is precise. */
struct entry {
  struct entry *next;
  uint64_t access;
  uint32_t thread, step;
};

struct page {
  uint32_t latest;     /* segment to touch the page. If that is stale, so is all else here. */
  uint32_t admitted;   /* the segment that may use the cells with no regard for the spans, */
  uint64_t closed[2];  /* but for these lines, when it reads and when it writes */
  uint64_t used;       /* the lines whose cells may hold something */
  uint64_t special;    /* the lines with a lock, an atomic or a race, which only cells can follow */
  struct block *block; /* null until a cell is needed */
  struct span *spans;
  bool is_shared; /* some access to the page may not happen before `latest` */
};
_Static_assert(sizeof(struct page) == 64, "the table of pages fills its parts");

/* The access that is being checked. */
struct muzz_attempt {
  uint32_t site;
  uintptr_t address;
  size_t size;
  bool writes, is_atomic, frees;
};

struct muzz_claim {
  uint64_t own, wanted; /* lines */
  uint32_t narrowing;   /* of its site, if the claim proves too wide */
  bool lingers;
};

#pragma GCC visibility push(hidden)

/* shadow.c */
void muzz_check_access(const struct muzz_attempt *attempt);
/* Checks an access against earlier ones, and leaves no trace for later ones. */
void muzz_compare_access(const struct muzz_attempt *attempt);
/* Comes before a segment's first use of a page's cells, which is by an access to these lines. */
void muzz_admit(uint32_t site, uintptr_t address, uint64_t lines, bool writes);
/* The lines that one exact write has covered along with all of `own`, if there was one. */
uint64_t muzz_lines_written_with(uintptr_t address, uint64_t own);
/* Notes an access as one to as many of the wanted lines around its own as it can have with no race,
 * and returns those. Returns 0, and has noted nothing, if it cannot have its own. */
uint64_t muzz_claim_lines(const struct muzz_attempt *attempt, const struct muzz_claim *claim);
/* Has the lingering accesses to a page count as made now. */
void muzz_end_lingering_spans(uintptr_t address);

/* grants.c */
/* A wide span of this site may have raced, so from now on the site is narrowed that much. */
void muzz_doubt(uint32_t site, uint32_t narrowing);

/* witness.c */
/* The clocks do not order `earlier`, in the granule or page at `base`, before the attempt. */
void muzz_suspect(const struct entry *earlier, uintptr_t base, const struct muzz_attempt *attempt);
/* Comes before each access at a site that has raced, and each access of a recorded run. */
void muzz_look_for_witness(const struct muzz_attempt *attempt);

#pragma GCC visibility pop

static inline struct page *page_entry(uintptr_t address) {
  return (struct page *)PAGES_START + (address & ((1UL << 47) - 1)) / PAGE;
}

static inline uint64_t line_at(uintptr_t address) { return 1UL << address / LINE % LINES; }

static inline uintptr_t first_line(uintptr_t in_page, uint64_t lines) {
  return (in_page & -PAGE) + (uintptr_t)__builtin_ctzl(lines) * LINE;
}

/* The lines that a range within one page touches. */
static inline uint64_t lines_of(uintptr_t start, uintptr_t end) {
  return 2 * line_at(end - 1) - line_at(start);
}

static inline uint32_t site_of(uint64_t access) { return (access & BELOW_STAMP) >> SITE_SHIFT; }

static inline bool is_own_segment(uint64_t access) {
  return (access ^ muzz_view.stamp) <= BELOW_STAMP;
}

static inline bool have_met(uint32_t earlier, uint32_t later) {
  const uint8_t *roles = muzz_shared->seen.roles;
  return (roles[earlier] & EARLIER && roles[later] & LATER) || muzz_flags & MUZZ_RUN_QUIET;
}

/* Whether a conflicting earlier access is neither a race nor news about which sites share data. */
static inline __attribute__((always_inline)) bool is_uneventful(uint64_t earlier, uint32_t site) {
  return muzz_lane_of(earlier) == muzz_view.lane ||
         (muzz_is_before(earlier) && have_met(site_of(earlier), site));
}

/* Checks and notes a plain access to one cell, unless that needs a list or a report. Accesses of
 * one segment share a word, which has the first one's site. */
static inline __attribute__((always_inline)) bool update_cell(struct cell *cell, uint32_t site,
                                                              uint64_t bytes, bool writes) {
  uint64_t own = writes ? cell->write : cell->read;
  if (is_own_segment(own) && (own & bytes) == bytes) return true;
  uint64_t write = muzz_is_stale(cell->write) ? 0 : cell->write;
  if (!writes && is_own_segment(write) && (write & bytes) == bytes) return true;
  uint64_t read = muzz_is_stale(cell->read) ? 0 : cell->read;
  if (write & HAS_LIST && (writes || !(write & ONLY_READS))) return false;
  if (write & bytes && !is_uneventful(write, site)) return false;
  if (writes && read & bytes && !is_uneventful(read, site)) return false;
  own = writes ? write : read;
  uint64_t now = muzz_view.stamp | (uint64_t)site << SITE_SHIFT | (writes ? IS_WRITE : 0) | bytes;
  if (own & BYTES & ~bytes) {
    if (!is_own_segment(own)) return false;
    now = own | bytes;
  } else if (!writes && read & BYTES && !muzz_is_before(read)) {
    return false;
  }
  if (writes) {
    cell->write = now;
    cell->read = read & ~bytes;
  } else {
    cell->read = now;
  }
  return true;
}

/* The commonest case of update_cell: only the current segment has made such an access to the
 * granule, and no other has made a conflicting one. */
static inline __attribute__((always_inline)) bool extend_cell(struct cell *cell, uint32_t site,
                                                              uint64_t bytes, bool writes) {
  uint64_t *own = writes ? &cell->write : &cell->read, other = writes ? cell->read : cell->write;
  if (!muzz_is_stale(other) && (other & HAS_LIST || (other & bytes && !is_own_segment(other))))
    return false;
  if (muzz_is_stale(*own))
    *own = muzz_view.stamp | (uint64_t)site << SITE_SHIFT | (writes ? IS_WRITE : 0);
  else if (!is_own_segment(*own) || *own & HAS_LIST)
    return false;
  *own |= bytes;
  return true;
}

static inline struct cell *cell_at(const struct page *page, uintptr_t address) {
  return &page->block->cells[address % PAGE / GRANULE];
}
