/* Cells in general: those with a list, and the accesses that may give a cell one. */
#pragma once
#include "cells.h"

/* All the accesses to a granule, where a cell cannot hold them. The cells of an array that threads
 * read together have the same accesses, so they share one list, which is copied before a change. */
struct list {
  uint32_t users;
  uint32_t count : 26;
  uint32_t size_shift : 5; /* it takes 2 to this power of bytes */
  /* The list has every access, with its own site and step. That is needed where there is a race:
   * a library's unseen lock may guard one of a segment's accesses and not the next. */
  uint32_t is_precise : 1;
  struct muzz_channel *channels; /* a list that has any is not shared */
  struct entry entries[];
};

struct check {
  const struct muzz_attempt *attempt;
  uint64_t access; /* with no bytes, and with IS_WHOLE if it may be wide */
  bool has_raced;  /* its site has */
};

#pragma GCC visibility push(hidden)

/* Reports the races of an access to some bytes of the granule, or the page, at `base`. */
void muzz_find_races(struct cell cell, uintptr_t base, uint64_t bytes, const struct check *check);
/* Does that, and returns the cell that replaces this one, with the access noted. */
struct cell muzz_update_cell(struct cell cell, uintptr_t base, uint64_t bytes,
                             const struct check *check);
/* Notes most reads and atomic accesses in a cell's list, or else returns false. */
bool muzz_note_in_list(uint64_t *cell, uint64_t access);
/* Returns the cell that replaces this one, with a list that no other shares. */
struct cell muzz_with_own_list(struct cell cell);
/* The cell is no longer in use. */
void muzz_drop_cell(struct cell cell);

#pragma GCC visibility pop

/* A cell with a list says where that is in place of its write. Its latest access has HAS_LIST. If
 * that is a read, it has taken the place of the list's last entry, so that reading on needs no
 * change to the list. Otherwise it only keeps the cell from being stale. */
static inline struct list *list_of(struct cell cell) {
  if (!(cell.latest & HAS_LIST) || muzz_is_stale(cell.latest)) return NULL;
  return (struct list *)(POOL_START + (uint32_t)cell.write * POOL_UNIT);
}

static inline struct cell cell_with(const struct list *list) {
  return (struct cell){muzz_view.stamp | HAS_LIST | IS_WRITE,
                       ((uintptr_t)list - POOL_START) / POOL_UNIT};
}

static inline struct cell value_of(const uint64_t *cell) {
  if (muzz_is_stale(*cell)) return (struct cell){0};
  return (struct cell){*cell, *cell & HAS_LIST || !muzz_is_stale(cell[WRITE]) ? cell[WRITE] : 0};
}

static inline void set_cell(uint64_t *cell, struct cell value) {
  *cell = value.latest, cell[WRITE] = value.write;
}
