/* A page's list of spans. As in the cells, an access replaces those that it can stand for. */
#ifdef MUZZ_FAST
#include "spans.h"
#include "grants.h"

/* A wide span has no site, and keeps these in its place. */
enum {
  LINGERS = 1 << SITE_SHIFT,      /* it is still granted, and so may be accessed yet */
  HAS_LINGERED = 2 << SITE_SHIFT, /* it counts as made in a later segment than it began in */
};
#define CLAIMS_BYTES (LINES * sizeof(uint32_t))

static bool lingers(uint64_t access) {
  return (access & (IS_WIDE | LINGERS)) == (IS_WIDE | LINGERS);
}

static void drop(struct span **link) {
  struct span *span = *link;
  *link = span->next;
  if (span->access & IS_WIDE) muzz_pool_give(span->claims, CLAIMS_BYTES);
  muzz_pool_give(span, sizeof *span);
}

void muzz_forget_spans(struct page *page, uint64_t lines) {
  for (struct span **link = &page->spans, *span; (span = *link);) {
    if (span->lines &= ~lines)
      link = &span->next;
    else
      drop(link);
  }
}

static bool is_alike(const struct span *span, uint64_t access) {
  if (lingers(access)) return !((span->access ^ access) & BELOW_STAMP);
  return span->access == access && (access & IS_WIDE || span->step == muzz_steps - 1);
}

/* Takes `lines` from the spans that `access` replaces. Returns the one that it can join, if any. */
static struct span *make_way(struct page *page, uint64_t lines, uint64_t access, bool is_precise) {
  struct span *alike = NULL;
  for (struct span **link = &page->spans, *span; (span = *link);) {
    if (is_alike(span, access))
      alike = span;
    else if (span->lines & lines && (lingers(access) || !lingers(span->access)) &&
             replaces(access, span->access, is_precise))
      span->lines &= ~lines;
    if (span->lines)
      link = &span->next;
    else
      drop(link);
  }
  return alike;
}

static struct span *push(struct page *page, struct span span) {
  span.next = page->spans;
  page->spans = muzz_pool_take(sizeof span);
  *page->spans = span;
  return page->spans;
}

void muzz_add_span(struct page *page, uint64_t lines, const struct check *check) {
  uint64_t access = check->access | BYTES;
  struct span *span = make_way(page, lines, access, check->is_precise);
  if (!span)
    span = push(
        page,
        (struct span){.access = access, .thread = muzz_current->number, .step = muzz_steps - 1});
  span->lines |= lines;
}

void muzz_add_wide_span(struct page *page, uint64_t lines, const struct muzz_attempt *attempt,
                        const struct muzz_claim *claim) {
  uint64_t access = muzz_view.stamp | IS_WIDE | BYTES | (attempt->writes ? IS_WRITE : 0) |
                    (claim->lingers ? LINGERS : 0);
  struct span *span = make_way(page, lines, access, false);
  if (!span)
    span = push(page, (struct span){.access = access, .claims = muzz_pool_take(CLAIMS_BYTES)});
  span->lines |= lines;
  uint32_t *claims = span->claims + __builtin_ctzl(lines);
  for (int i = 0, count = __builtin_popcountl(lines); i < count; i++)
    claims[i] = attempt->site + claim->narrowing * MUZZ_MAX_SITES;
}

void muzz_date_spans(struct page *page) {
  for (struct span *span = page->spans; span; span = span->next)
    if (lingers(span->access))
      span->access = muzz_view.stamp | (span->access & BELOW_STAMP & ~(uint64_t)LINGERS) |
                     (is_own_segment(span->access) ? 0 : HAS_LINGERED);
}

static void doubt(const struct span *span, uint64_t lines) {
  for (; lines; lines &= lines - 1) {
    uint32_t claim = span->claims[__builtin_ctzl(lines)];
    muzz_doubt(claim % MUZZ_MAX_SITES,
               span->access & HAS_LINGERED ? BRIEF : claim / MUZZ_MAX_SITES);
  }
}

bool muzz_races_in_spans(const struct page *page, uintptr_t start, uintptr_t end,
                         const struct check *check) {
  bool races = false;
  uint64_t lines = lines_of(start, end);
  for (const struct span *span = page->spans; span; span = span->next) {
    uint64_t common = span->lines & lines, access = span->access;
    if (!common) continue;
    if (!(access & IS_WIDE))
      races |= races_with(&(struct entry){NULL, access, span->thread, span->step},
                          first_line(start, common), check);
    else if (conflicts(access, check->access) && !muzz_is_before(access))
      doubt(span, common);
  }
  return races;
}

void muzz_find_closed(const struct page *page, uint64_t closed[2]) {
  closed[false] = closed[true] = 0;
  for (const struct span *span = page->is_shared ? page->spans : NULL; span; span = span->next) {
    if (muzz_is_before(span->access)) continue;
    closed[true] |= span->lines;
    if (span->access & IS_WRITE) closed[false] |= span->lines;
  }
}
#endif
