/* Spans: accesses to whole lines of one page. */
#pragma once
#include "granules.h"

struct span {
  struct span *next;
  uint64_t access;
  uint64_t lines;
  union {
    struct {
      uint32_t thread, step;
    };
    /* A wide span holds the claims of many sites. For each line, this has the site that claimed it,
     * plus MUZZ_MAX_SITES times the claim's narrowing. */
    uint32_t *claims;
  };
};

#pragma GCC visibility push(hidden)

void muzz_add_span(struct page *page, uint64_t lines, const struct check *check);
void muzz_add_wide_span(struct page *page, uint64_t lines, const struct muzz_attempt *attempt,
                        const struct muzz_claim *claim);
/* Gives the lingering spans to the current segment, and ends their lingering. */
void muzz_date_spans(struct page *page);
void muzz_forget_spans(struct page *page, uint64_t lines);
/* Reports the races and the doubts of an access, and says whether there was a race. */
bool muzz_races_in_spans(const struct page *page, uintptr_t start, uintptr_t end,
                         const struct check *check);
/* Finds the lines on which a read and a write by the current thread would race with some span. */
void muzz_find_closed(const struct page *page, uint64_t closed[2]);

#pragma GCC visibility pop
