/* The cells of the shadow, and the lists of the granules that need more than a cell. */
#ifdef MUZZ_FAST
#include "granules.h"

static struct granule *const granules = (struct granule *)GRANULES_START;
static uint32_t granule_count, free_granule;

void muzz_empty_granules(void) {
  free_granule = 0;
  granule_count = 1;
}

/* ---- Lists ---- */

static void add_entry(struct entry **list, uint64_t access) {
  struct entry *entry = muzz_pool_take(sizeof *entry);
  *entry = (struct entry){*list, access, muzz_current->number, muzz_steps - 1};
  *list = entry;
}

static void drop_entries(struct entry **list) {
  for (struct entry *entry; (entry = *list); muzz_pool_give(entry, sizeof *entry))
    *list = entry->next;
}

struct granule *muzz_find_granule(const struct block *block, uintptr_t address) {
  uint32_t index = block->granules[address % PAGE / GRANULE];
  return index && index < granule_count && granules[index].address == address ? &granules[index]
                                                                              : NULL;
}

struct granule *muzz_make_granule(struct block *block, uintptr_t address) {
  struct granule *granule = muzz_find_granule(block, address);
  if (granule) return granule;
  uint32_t index = free_granule;
  if (index) {
    free_granule = granules[index].next_free;
  } else {
    index = granule_count++;
    muzz_note_race_memory(sizeof *granule);
  }
  block->granules[address % PAGE / GRANULE] = index;
  granules[index] = (struct granule){.address = address};
  return &granules[index];
}

void muzz_clear_cells(struct block *block, uintptr_t start, uintptr_t end) {
  for (uintptr_t address = start; address < end; address += GRANULE) {
    block->cells[address % PAGE / GRANULE] = (struct cell){0};
    struct granule *granule = muzz_find_granule(block, address);
    if (muzz_likely(!granule)) continue;
    drop_entries(&granule->entries);
    muzz_drop_channels(granule->channels);
    *granule = (struct granule){.next_free = free_granule};
    free_granule = granule - granules;
  }
}

/* ---- Checks ---- */

static bool races_in(const struct entry *entry, uintptr_t base, uint64_t bytes,
                     const struct check *check) {
  bool races = false;
  for (; entry; entry = entry->next)
    if (entry->access & bytes) races |= races_with(entry, base, check);
  return races;
}

static void trim(struct entry **list, uint64_t access, bool is_precise) {
  for (struct entry *entry; (entry = *list);) {
    if (entry->access & access & BYTES && replaces(access, entry->access, is_precise))
      entry->access &= ~(access & BYTES);
    if (entry->access & BYTES) {
      list = &entry->next;
    } else {
      *list = entry->next;
      muzz_pool_give(entry, sizeof *entry);
    }
  }
}

static void move_to_list(uint64_t *word, struct granule *granule) {
  if (*word & BYTES) {
    add_entry(&granule->entries, *word);
    granule->entries->step = UINT32_MAX;
  }
  *word = 0;
}

/* A plain write over a lock or an atomic variable makes a new one, to which nothing is released. */
static void renew_channels(struct granule *granule, uint64_t bytes) {
  uint64_t atomic_bytes = 0;
  for (const struct entry *entry = granule->entries; entry; entry = entry->next)
    if (entry->access & IS_ATOMIC) atomic_bytes |= entry->access & bytes;
  for (struct muzz_channel **link = &granule->channels, *channel; (channel = *link);) {
    if (atomic_bytes >> (uintptr_t)channel->address % GRANULE & 1) {
      *link = channel->next;
      channel->next = NULL;
      muzz_drop_channels(channel);
    } else {
      link = &channel->next;
    }
  }
}

static bool races_in_cell(const struct cell *cell, uintptr_t address, uint64_t bytes,
                          const struct check *check) {
  bool races = false;
  const uint64_t words[] = {cell->write & ~ONLY_READS, cell->read};
  for (size_t i = 0; i < MUZZ_COUNT(words); i++)
    if (words[i] & bytes && !muzz_is_stale(words[i]))
      races |= races_with(&(struct entry){.access = words[i], .step = UINT32_MAX}, address, check);
  return races;
}

bool muzz_races_in_granule(const struct block *block, uintptr_t address, uint64_t bytes,
                           const struct check *check) {
  const struct cell *cell = &block->cells[address % PAGE / GRANULE];
  bool races = races_in_cell(cell, address, bytes, check);
  if (!muzz_is_stale(cell->write) && cell->write & HAS_LIST)
    races |= races_in(muzz_find_granule(block, address)->entries, address, bytes, check);
  return races;
}

static inline void trim_word(uint64_t *word, uint64_t access) {
  if (*word & access & BYTES && replaces(access, *word, false)) *word &= ~(access & BYTES);
}

static bool has_only_reads(const struct granule *granule) {
  for (const struct entry *entry = granule->entries; entry; entry = entry->next)
    if (entry->access & IS_WRITE) return false;
  return !granule->is_precise;
}

/* Atomics race only with plain accesses. So where those are uneventful, an atomic access only has
 * to take over the entry of one just like it. */
__attribute__((always_inline)) bool muzz_renew_entry(const struct block *block, uintptr_t address,
                                                     uint64_t access) {
  const struct granule *granule = muzz_find_granule(block, address);
  if (!granule || granule->is_precise) return false;
  struct entry *alike = NULL;
  for (struct entry *entry = granule->entries; entry; entry = entry->next) {
    if (!(entry->access & IS_ATOMIC)) return false;
    if (!alike && !((entry->access ^ access) & (BYTES | IS_WRITE)) && muzz_is_before(entry->access))
      alike = entry;
  }
  if (!alike) return false;
  const struct cell *cell = &block->cells[address % PAGE / GRANULE];
  uint64_t bytes = access & BYTES;
  if (cell->write & bytes && !is_uneventful(cell->write, site_of(access))) return false;
  if (access & IS_WRITE && cell->read & bytes && !is_uneventful(cell->read, site_of(access)))
    return false;
  *alike = (struct entry){alike->next, access, muzz_current->number, muzz_steps - 1};
  return true;
}

bool muzz_update_granule(struct block *block, uintptr_t address, uint64_t bytes,
                         const struct check *check) {
  struct cell *stored = &block->cells[address % PAGE / GRANULE];
  struct cell cell = {muzz_is_stale(stored->write) ? 0 : stored->write & ~(HAS_LIST | ONLY_READS),
                      muzz_is_stale(stored->read) ? 0 : stored->read};
  struct granule *granule = muzz_make_granule(block, address);
  uint64_t access = check->access | bytes, *own = access & IS_WRITE ? &cell.write : &cell.read;
  bool races = races_in_cell(&cell, address, bytes, check);
  races |= races_in(granule->entries, address, bytes, check);
  granule->is_precise |= races || check->is_precise;
  if (granule->channels && (access & (IS_WRITE | IS_ATOMIC)) == IS_WRITE)
    renew_channels(granule, bytes);
  if (granule->is_precise) {
    move_to_list(&cell.write, granule), move_to_list(&cell.read, granule);
  }
  trim(&granule->entries, access, granule->is_precise);
  if (granule->is_precise || access & IS_ATOMIC) {
    add_entry(&granule->entries, access);
  } else {
    trim_word(&cell.write, access), trim_word(&cell.read, access);
    if (!is_own_segment(*own)) move_to_list(own, granule);
    *own = *own & BYTES ? *own | bytes : access;
  }
  if (granule->entries)
    cell.write = (cell.write ?: muzz_view.stamp) | HAS_LIST | has_only_reads(granule) * ONLY_READS;
  *stored = cell;
  return granule->is_precise;
}
#endif
