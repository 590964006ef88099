/* The tables of one variant. The build defines the macros that have defaults here. */
#include "hooks.h"

#ifndef SITES /* for tools that read this file by itself */
#define SITES 1
#define EDGES 0
#define HARNESS 0
#define DRIVER 0
#define WATCHES_ENDS 0
#define FIRST_EDGES 0
#define LIBRARIES 0
#endif

#define PAGE 4096
#define FUNCTIONS (sizeof first_edge / sizeof first_edge[0] - 1)
/* The reset leaves these arrays alone, so no other data may share a page with them. */
#define WHOLE_PAGES(type, name, count)                                                             \
  __attribute__((visibility("hidden"), aligned(PAGE))) type                                        \
      name[((count) * sizeof(type) / PAGE + 1) * PAGE / sizeof(type)]

static const uint32_t first_edge[] = {FIRST_EDGES};
static const char *const libraries[] = {LIBRARIES};

WHOLE_PAGES(uint8_t, __muzz_levels, SITES);
WHOLE_PAGES(uint8_t, __muzz_entered, FUNCTIONS);
WHOLE_PAGES(uint32_t, __muzz_counters, EDGES);

void __muzz_code_end(void) {}

const struct muzz_program __muzz_program = {
    .sites = SITES,
    .functions = FUNCTIONS,
    .edges = EDGES,
    .harness = HARNESS,
    .driver = DRIVER,
    .watches_ends = WATCHES_ENDS,
    .levels = __muzz_levels,
    .entered = __muzz_entered,
    .counters = __muzz_counters,
    .first_edge = first_edge,
    .libraries = libraries,
};
