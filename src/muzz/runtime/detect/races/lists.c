/* Checks an access against all that a cell holds, and works out what the cell holds afterwards. */
#ifdef MUZZ_FAST
#include "lists.h"
#include "explore/explore.h"

/* What the three ways of changing a list add to a run's cost, in about nanoseconds. */
enum { REMEMBERED_COST = 10, RENEWAL_COST = 12, LIST_COST = 40 };
/* A loop makes a few changes for each of its accesses, and the table fits in the fastest cache. */
enum { CHANGES = 128 };
/* The smallest list has room for three entries. */
enum { SMALLEST_LIST_SHIFT = 6 };
#define NO_STEP UINT32_MAX

/* A loop makes the same change to cell after cell. Each of these is a user of both its lists. */
static struct change {
  struct cell from, to;
  uint64_t access;
  uint32_t step;
  uint32_t awaited; /* the hash of a change that was made once, and is kept if it comes again */
} *const changes = (struct change *)CHANGES_START;

/* ---- Races ---- */

static bool conflicts(uint64_t access, uint64_t other) {
  return (access | other) & IS_WRITE && !(access & other & IS_ATOMIC);
}

static bool is_wide(uint64_t access) { return access & IS_WHOLE && (access & BYTES) != BYTES; }

static void note_meeting(uint32_t earlier, uint32_t later) {
  if (have_met(earlier, later)) return;
  muzz_shared->seen.roles[earlier] |= EARLIER;
  muzz_shared->seen.roles[later] |= LATER;
  muzz_note_pair(MUZZ_PAIR_SHARED, earlier, later);
}

/* Reports a race with an earlier access, and says whether there was one. */
static inline __attribute__((always_inline)) bool
races_with(const struct entry *earlier, uintptr_t base, uint64_t bytes, const struct check *check) {
  uint64_t access = earlier->access;
  uint32_t first = site_of(access), second = check->attempt->site;
  if (!conflicts(access, check->access)) return false;
  if (muzz_is_before(access)) {
    if (access & bytes && muzz_lane_of(access) != muzz_view.lane) note_meeting(first, second);
    return false;
  }
  if (is_wide(access) && bytes & ~access) muzz_doubt(access);
  if (!(access & bytes)) return false;
  if ((first && second) || !(muzz_flags & MUZZ_RUN_EXPLORE))
    return muzz_suspect(earlier, base, check->attempt), true;
  return MUZZ_EXPLORE(hidden_conflict(first ?: second)), false;
}

/* Writes out the one or two accesses of a cell that has no list, and returns how many. */
static uint32_t entries_of(struct cell cell, struct entry *entries) {
  uint32_t count = 0;
  if (!muzz_is_stale(cell.write)) entries[count++] = (struct entry){cell.write, .step = NO_STEP};
  if (!muzz_is_stale(cell.latest) && cell.latest != cell.write)
    entries[count++] = (struct entry){cell.latest, .step = NO_STEP};
  return count;
}

/* Whether a read has taken the place of the last entry in the cell's list. */
static bool has_newer_read(uint64_t latest) { return (latest & (HAS_LIST | IS_WRITE)) == HAS_LIST; }

void muzz_find_races(struct cell cell, uintptr_t base, uint64_t bytes, const struct check *check) {
  const struct list *list = list_of(cell);
  struct entry few[2];
  for (uint32_t i = 0, count = list ? list->count : entries_of(cell, few); i < count; i++) {
    struct entry entry = list ? list->entries[i] : few[i];
    if (i == count - 1 && has_newer_read(cell.latest)) entry.access = cell.latest & ~HAS_LIST;
    races_with(&entry, base, bytes, check);
  }
}

/* ---- Lists ---- */

static size_t bytes_of(const struct list *list) { return 1UL << list->size_shift; }

static bool is_full(const struct list *list) {
  return sizeof *list + list->count * sizeof(struct entry) == bytes_of(list);
}

static inline struct list *with_room(struct cell cell) {
  struct list *old = list_of(cell);
  if (old && old->users == 1 && !is_full(old)) return old;
  uint32_t size_shift = old ? old->size_shift + is_full(old) : SMALLEST_LIST_SHIFT;
  struct list *list = muzz_pool_take(1UL << size_shift);
  if (!old) return *list = (struct list){1, entries_of(cell, list->entries), size_shift}, list;
  *list = (struct list){1, old->count, size_shift, old->is_precise, old->channels};
#pragma clang loop vectorize(disable) unroll(disable)
  for (uint32_t i = 0, count = old->count; i < count; i++) list->entries[i] = old->entries[i];
  if (!--old->users) muzz_pool_give(old, bytes_of(old));
  return list;
}

static void take_in_read(struct list *list, uint64_t latest) {
  if (has_newer_read(latest)) list->entries[list->count - 1].access = latest & ~HAS_LIST;
}

/* Returns a list of all the cell's accesses that no other cell shares, with room for one more. */
static struct list *own_list(struct cell cell) {
  struct list *list = with_room(cell);
  return take_in_read(list, cell.latest), list;
}

struct cell muzz_with_own_list(struct cell cell) { return cell_with(own_list(cell)); }

void muzz_drop_cell(struct cell cell) {
  struct list *list = list_of(cell);
  if (!list || --list->users) return;
  muzz_drop_channels(list->channels);
  muzz_pool_give(list, bytes_of(list));
}

static struct cell share(struct cell cell) {
  struct list *list = list_of(cell);
  if (list) list->users++;
  return cell;
}

/* ---- Noting an access ---- */

/* A plain write over a lock or an atomic variable makes a new one, to which nothing is released. */
static void renew_channels(struct list *list, uint64_t bytes) {
  uint64_t atomic_bytes = 0;
  for (uint32_t i = 0; i < list->count; i++)
    if (list->entries[i].access & IS_ATOMIC) atomic_bytes |= list->entries[i].access & bytes;
  for (struct muzz_channel **link = &list->channels, *channel; (channel = *link);) {
    if (atomic_bytes >> (uintptr_t)channel->address % GRANULE & 1) {
      *link = channel->next;
      channel->next = NULL;
      muzz_drop_channels(channel);
    } else {
      link = &channel->next;
    }
  }
}

/* Whether all that races with the earlier access would race with the new one too. */
static inline __attribute__((always_inline)) bool replaces(uint64_t access, uint64_t earlier,
                                                           bool is_precise) {
  if (earlier & ~access & IS_WRITE || access & ~earlier & IS_ATOMIC) return false;
  if (is_own_segment(earlier)) return !is_precise || site_of(earlier) == site_of(access);
  return muzz_is_before(earlier);
}

static bool is_plain(const struct entry *entry) {
  return entry->step == NO_STEP && !(entry->access & IS_ATOMIC);
}

/* Where steps are not kept, a segment's accesses of one kind share an entry, with the first site.
 */
static bool can_join(const struct entry *earlier, const struct entry *now) {
  return is_plain(earlier) && is_plain(now) && !(now->access & IS_WHOLE) &&
         is_own_segment(earlier->access) && !((earlier->access ^ now->access) & IS_WRITE);
}

/* The new access goes last. */
static struct list *add(struct list *list, struct entry now) {
  uint64_t covered = now.access & IS_WHOLE ? BYTES : now.access & BYTES;
  uint32_t kept = 0;
  for (uint32_t i = 0, count = list->count; i < count; i++) {
    struct entry entry = list->entries[i];
    if (can_join(&entry, &now)) {
      now.access = entry.access | (now.access & BYTES);
      continue;
    }
    bool is_covered = is_wide(entry.access) ? covered == BYTES : entry.access & covered;
    if (is_covered && replaces(now.access, entry.access, list->is_precise))
      entry.access &= ~(covered | IS_WHOLE);
    if (entry.access & (BYTES | IS_WHOLE)) list->entries[kept++] = entry;
  }
  if ((now.access & BYTES) == BYTES) now.access |= IS_WHOLE;
  list->entries[kept] = now;
  list->count = kept + 1;
  return list;
}

/* A read of the whole granule follows every write in the list, and so does whatever follows it. */
static struct cell after(uint64_t access, struct cell cell) {
  if ((access & (IS_WHOLE | IS_WRITE | IS_ATOMIC)) == IS_WHOLE) cell.latest = access | HAS_LIST;
  return cell;
}

/* The cell for a list that has just been added to. It does without the list if it can. */
static struct cell settle(struct list *list) {
  const struct entry *first = list->entries, *last = first + list->count - 1;
  struct cell cell = cell_with(list);
  if (list->is_precise || last->access & IS_ATOMIC) return cell;
  bool is_after_write =
      list->count == 2 && first->access & ~last->access & IS_WRITE && muzz_is_before(first->access);
  if (list->channels || (first != last && !is_after_write) || !is_plain(first) || !is_plain(last))
    return is_plain(last) ? after(last->access, cell) : cell;
  cell = (struct cell){last->access, first->access & IS_WRITE ? first->access : 0};
  muzz_pool_give(list, bytes_of(list));
  return cell;
}

static struct cell work_out(struct cell cell, uintptr_t base, struct entry now,
                            const struct check *check) {
  struct list *list = own_list(cell);
  uint64_t bytes = now.access & BYTES;
  bool is_precise = list->is_precise || (check->has_raced && check->attempt->size <= PAGE);
  bool can_widen = !list->channels;
  for (const struct entry *entry = list->entries; entry < list->entries + list->count; entry++) {
    is_precise |= races_with(entry, base, bytes, check);
    can_widen = can_widen && !(entry->access & IS_ATOMIC) &&
                (!conflicts(entry->access, now.access) || muzz_is_before(entry->access));
  }
  if (is_precise) {
    list->is_precise = true;
    now.step = muzz_steps - 1;
    muzz_view.touched = NULL;
  }
  if (bytes != BYTES && (is_precise || !can_widen)) now.access &= ~IS_WHOLE;
  if (list->channels && (now.access & (IS_WRITE | IS_ATOMIC)) == IS_WRITE)
    renew_channels(list, bytes);
  muzz_view.work += LIST_COST;
  return settle(add(list, now));
}

/* Whether the access can show nothing that an earlier one of its segment has not. */
static bool is_repeated(struct cell cell, uint64_t access) {
  uint64_t own = access & IS_WRITE ? cell.write : cell.latest;
  return is_own_segment(own) && (own & IS_WHOLE || !(access & ~own & BYTES));
}

struct cell muzz_update_cell(struct cell cell, uintptr_t base, uint64_t bytes,
                             const struct check *check) {
  uint64_t access = check->access | bytes | (bytes == BYTES ? IS_WHOLE : 0);
  bool keeps_step = check->has_raced || access & IS_ATOMIC;
  struct entry now = {access, muzz_current->number, keeps_step ? muzz_steps - 1 : NO_STEP};
  if (!keeps_step && is_repeated(cell, access)) return cell;
  const struct list *list = list_of(cell);
  if (access & IS_ATOMIC || (list && (list->users == 1 || list->is_precise)))
    return work_out(cell, base, now, check);
  uint64_t hash = (cell.latest + 3 * cell.write + (access << 7)) * 0x9e3779b97f4a7c15;
  struct change *change = &changes[hash / (UINT64_MAX / CHANGES + 1)];
  if (change->access == access && change->step == now.step && change->from.latest == cell.latest &&
      change->from.write == cell.write) {
    muzz_view.work += REMEMBERED_COST;
    return muzz_drop_cell(cell), share(change->to);
  }
  if (change->awaited != hash >> 32)
    return change->awaited = hash >> 32, work_out(cell, base, now, check);
  struct cell to = work_out(share(cell), base, now, check);
  /* Each granule that races is reported with its own address. */
  if ((list = list_of(to)) && list->is_precise) return muzz_drop_cell(cell), to;
  muzz_drop_cell(change->from), muzz_drop_cell(change->to);
  *change = (struct change){cell, share(to), access, now.step};
  return to;
}

__attribute__((always_inline)) bool muzz_note_in_list(uint64_t *cell, uint64_t access) {
  uint64_t covered = access & IS_WHOLE ? BYTES : access & BYTES;
  struct list *list = list_of((struct cell){*cell, cell[WRITE]});
  if (!list || list->is_precise || list->users > 1) return false;
  take_in_read(list, *cell);
  struct entry *end = list->entries + list->count, *place = end;
  for (struct entry *entry = list->entries; entry < end; entry++) {
    uint64_t earlier = entry->access, its = earlier & IS_WHOLE ? BYTES : earlier & BYTES;
    if (!conflicts(earlier, access)) {
      /* If it took the place of another kind of access, the next of that kind would add one. */
      bool is_alike = its == covered && !((earlier ^ access) & (IS_WRITE | IS_ATOMIC));
      if (place == end && is_alike && replaces(access, earlier, false)) place = entry;
    } else if (its & covered && !is_uneventful(earlier, access)) {
      return false;
    }
    if (earlier & IS_ATOMIC && is_wide(access)) return false;
  }
  if (place == end && is_full(list)) return false;
  if (place == end)
    list->count++;
  else
    *place = *--end;
  *end =
      (struct entry){access, muzz_current->number, access & IS_ATOMIC ? muzz_steps - 1 : NO_STEP};
  *cell = after(access, cell_with(list)).latest;
  muzz_note_use();
  muzz_view.work += RENEWAL_COST;
  return true;
}
#endif
