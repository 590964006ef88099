/* Reset in place: after a run, put back what it has changed.
 *
 * In a worker, a page that some run has written is one that no other process maps, which
 * /proc/self/pagemap shows without any privilege. Only a page fault can add to that set, so it is
 * read again only when the count of faults has changed.
 *
 * To have the kernel say which of those pages the latest run wrote would take a fault for each,
 * which costs as much as reading twenty. So they are all read, and only what differs is written.
 * Only a new worker makes the set small again. */
#include "snapshot.h"

#ifdef MUZZ_FAST
#include "detect/memory/shadow.h"

#include <sys/resource.h>

enum { CHUNK = 256, CHUNKS = MUZZ_PAGE / CHUNK };
/* In about nanoseconds: reading a page from the cache and from memory, keeping one that a run did
 * not reach, and reading the pagemap for one region and for one page. */
enum { READ_COST = 50, SLOW_READ_COST = 400, SKIP_COST = 2, REGION_COST = 500, ENTRY_COST = 2 };
/* With their copies, so many pages fill the cache that a processor has to itself. */
enum { CACHED_PAGES = 1024 };
/* A worker is replaced once pages that runs left alone have cost this many times as much as it
 * would to start and warm up another. That bounds the loss if the same pages then come back. */
enum { WASTE_FACTOR = 16 };

static struct {
  bool faults_trip, has_wide_vectors;
  long faults;
  uint64_t waste, scanning; /* costs since the worker began */
  uint32_t page_count;
  struct page pages[MAX_PAGES];
} *written;

/* Newer processors, and emulators, may return from a fault without a trace. */
static bool do_faults_trip(void) {
  enum { TRIALS = 4 };
  volatile char *untouched = muzz_lasting(TRIALS * MUZZ_PAGE);
  bool always = true;
  for (size_t i = 0; i < TRIALS; i++) {
    muzz_set_tripwire();
    untouched[i * MUZZ_PAGE] = 1;
    always &= muzz_is_tripped();
  }
  return always;
}

void muzz_prepare_restoring(void) {
  written = muzz_lasting(sizeof *written);
  muzz_prepare_second_snapshot();
  written->faults_trip = do_faults_trip();
  written->has_wide_vectors = muzz_has_wide_vectors();
}

typedef uint64_t vector __attribute__((vector_size(32), may_alias));

/* A null `other` stands for zeros. */
static inline __attribute__((always_inline)) bool chunks_differ(const char *one,
                                                                const char *other) {
  vector any = {0};
#pragma clang loop unroll(full)
  for (size_t i = 0; i < CHUNK / sizeof any; i++)
    any |= ((const vector *)one)[i] ^ (other ? ((const vector *)other)[i] : (vector){0});
  return any[0] | any[1] | any[2] | any[3];
}

static void set_source(struct page *page) {
  const struct region *region = &muzz_snapshot->regions[page->region];
  const char *second = muzz_second_source(page);
  const char *source = second ?: region->copy + ((uintptr_t)page->start - region->start);
  if (source == page->source) return;
  page->source = source;
  page->filled = 0;
  for (size_t i = 0; i < CHUNKS && (second || (uintptr_t)page->start < region->copied_end); i++)
    page->filled |= chunks_differ(source + i * CHUNK, NULL) << i;
}

void muzz_renew_sources(void) {
  for (uint32_t i = 0; i < written->page_count; i++) set_source(&written->pages[i]);
}

static void add_if_written(struct region *region, uintptr_t start, uint64_t entry) {
  if (entry & PAGE_OF_FILE || !(entry & (PAGE_EXCLUSIVE | PAGE_SWAPPED))) return;
  if (written->page_count == MAX_PAGES) return;
  struct page *page = &written->pages[written->page_count++];
  *page = (struct page){(char *)start, .region = region - muzz_snapshot->regions,
                        .area = region->area, .shadow = region->shadow};
  set_source(page);
}

long muzz_count_faults(void) {
  struct rusage usage = {0};
  muzz_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

void muzz_excuse_faults(long count) { written->faults += count; }

static void find_written_pages(void) {
  struct snapshot *snapshot = muzz_snapshot;
  written->page_count = 0;
  for (struct region *r = snapshot->regions; r < snapshot->regions + snapshot->region_count; r++) {
    uintptr_t end = muzz_written_pages_end(r);
    /* What only an earlier run reached is scanned for that run's sake. */
    if (end < r->scanned_end) written->waste += (r->scanned_end - end) / MUZZ_PAGE * ENTRY_COST;
    if (end > r->scanned_end) r->scanned_end = end;
    if (end > r->start) written->scanning += REGION_COST;
    muzz_scan_region(r, r->scanned_end, add_if_written);
    r->listed_end = written->page_count;
  }
  written->faults = muzz_count_faults();
}

static inline __attribute__((always_inline)) bool is_changed(const struct page *page,
                                                             size_t chunk) {
  const char *now = page->start + chunk * CHUNK;
  if (!(page->filled >> chunk & 1)) return chunks_differ(now, NULL);
  const char *source = page->source + chunk * CHUNK;
  __builtin_assume(source);
  return chunks_differ(now, source);
}

/* Writes from the first changed chunk to the last, so a page that is full of changes is hardly
 * read. Returns whether there was any. */
static inline __attribute__((always_inline)) bool restore_page(const struct page *page,
                                                               size_t end) {
  size_t first = 0;
  while (first < end && !is_changed(page, first)) first++;
  if (first == end) return false;
  while (end - 1 > first && !is_changed(page, end - 1)) end--;
  char *start = page->start + first * CHUNK;
  if (page->filled >> first & ((1U << (end - first)) - 1))
    muzz_unchecked_copy(start, page->source + first * CHUNK, (end - first) * CHUNK);
  else
    muzz_unchecked_fill(start, 0, (end - first) * CHUNK);
  return true;
}

bool muzz_each_changed_page(bool (*visit)(const struct page *)) {
  if (muzz_count_faults() != written->faults) find_written_pages();
  if (written->page_count == MAX_PAGES) return false;
  for (struct page *page = written->pages; page < written->pages + written->page_count; page++) {
    if ((uintptr_t)page->start >= muzz_written_end(page->area, page->shadow)) continue;
    size_t chunk = 0;
    while (chunk < CHUNKS && !is_changed(page, chunk)) chunk++;
    if (chunk < CHUNKS && !visit(page)) return false;
  }
  return true;
}

static inline __attribute__((always_inline)) bool restore_pages(void) {
  uint32_t count = written->page_count, changed = 0, read = 0;
  if (count == MAX_PAGES) return false;
  /* The tops are themselves about to be put back. */
  uintptr_t ends[AREAS][2];
  for (enum area area = 0; area < AREAS; area++)
    for (int shadow = 0; shadow < 2; shadow++) ends[area][shadow] = muzz_written_end(area, shadow);
  /* Redzones that are left on a stack will be seen to be stale. An annotation would not. */
  bool spares_stacks = !*muzz_annotated;
  for (const struct page *page = written->pages; page < written->pages + count; page++) {
    uintptr_t start = (uintptr_t)page->start, end = ends[page->area][page->shadow];
    if (start >= end) {
      page = written->pages + muzz_snapshot->regions[page->region].listed_end - 1;
      continue;
    }
    if (page->shadow && page->area == STACKS && !page->filled && spares_stacks) continue;
    read++;
    changed += restore_page(page, end - start < MUZZ_PAGE ? (end - start - 1) / CHUNK + 1 : CHUNKS);
  }
  uint64_t waste = (uint64_t)(read - changed) * (read > CACHED_PAGES ? SLOW_READ_COST : READ_COST);
  if (muzz_unlikely(muzz_has_second_snapshot)) {
    if (muzz_forget_opening_writes(waste, count)) find_written_pages();
    return true;
  }
  written->waste += waste + (uint64_t)(count - read) * SKIP_COST;
  uint64_t renewal = FORK_COST + (uint64_t)changed * FAULT_COST + written->scanning;
  return written->waste < WASTE_FACTOR * renewal;
}

MUZZ_WIDE_VECTORS static bool restore_pages_widely(void) { return restore_pages(); }

bool muzz_restore_snapshot(void) {
  /* Asking the kernel takes a fifth as long as a whole small run. */
  if (!written->faults_trip || muzz_is_tripped()) {
    if (muzz_count_faults() != written->faults) find_written_pages();
    muzz_set_tripwire();
  }
  return written->has_wide_vectors ? restore_pages_widely() : restore_pages();
}
#else
long muzz_count_faults(void) { return 0; }
void muzz_excuse_faults(long count) { (void)count; }
bool muzz_restore_snapshot(void) { return false; }
#endif
