/* Finds the heap blocks that nothing points to at the end of a run.
 *
 * As in LeakSanitizer, any aligned word that holds an address within a block keeps that block. Only
 * blocks that the run itself allocated can be leaks. */
#ifdef MUZZ_FAST
#include "block.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Unwinding takes microseconds, so a recorded run keeps the stacks of only so many blocks. */
enum { MOST_STACKS = 100000 };
enum { PAGES_A_CALL = 1024 };
/* Bounds on the thread-local storage, and on what libc keeps of a thread: its keys' values, say. */
enum { MOST_LOCALS = 64 << 20, THREAD_BYTES = 2048 };

enum mark { UNSEEN, REACHABLE, INDIRECT };

/* The live blocks that may be leaks, in order of address. */
static struct candidate {
  uintptr_t start, end;
  struct candidate *next; /* among those whose contents are still to be read */
  uint8_t mark;
} *candidates, *pending;
static size_t count;
static uint32_t stacks_kept;
static __thread int disabled;

uintptr_t muzz_block_origin(void) {
  if (disabled || !muzz_scheduling) return 0;
  /* The depth of the stack tells one caller of a wrapper such as xmalloc from another. */
  if (!(muzz_flags & MUZZ_RUN_RECORD))
    return muzz_mix(__muzz_site, (uintptr_t)__builtin_frame_address(0) % MUZZ_PAGE) | 1;
  if (stacks_kept++ >= MOST_STACKS) return 0;
  struct muzz_block_event *event = muzz_allocate(sizeof *event);
  muzz_capture_event(event);
  return (uintptr_t)event;
}

void __lsan_disable(void) { disabled++; }
void __lsan_enable(void) { disabled--; }

void __lsan_ignore_object(uintptr_t address) {
  struct block *block = (struct block *)muzz_find_block(address).start;
  if (block && !block[-1].freed) block[-1].origin = 0;
}

static struct block *next_block(const struct block *block) {
  uintptr_t at = block ? MUZZ_ROUND_UP(start_of(block) + block->size, 16) : MUZZ_HEAP_START;
  while (at < muzz_heap_top && !is_header(at)) at += sizeof *block;
  return at < muzz_heap_top ? (struct block *)at : NULL;
}

static void look_at(uintptr_t start, uintptr_t end, enum mark mark, const struct candidate *root) {
  for (uintptr_t at = MUZZ_ROUND_UP(start, sizeof at); at + sizeof at <= end; at += sizeof at) {
    uintptr_t word = *(const uintptr_t *)at;
    if (word < candidates->start || word > candidates[count - 1].end) continue;
    struct candidate *found = candidates;
    for (size_t left = count; left > 1; left -= left / 2)
      if (found[left / 2].start <= word) found += left / 2;
    if (word > found->end || found->mark || found == root) continue;
    found->mark = mark;
    found->next = pending;
    pending = found;
  }
}

/* Marks all that a range leads to, but for `root`. */
static void mark_from(uintptr_t start, uintptr_t end, enum mark mark,
                      const struct candidate *root) {
  look_at(start, end, mark, root);
  while (pending) {
    const struct candidate *next = pending;
    pending = next->next;
    look_at(next->start, next->end, mark, root);
  }
}

static void keep(uintptr_t start, uintptr_t end) { mark_from(start, end, REACHABLE, NULL); }

/* A mapping may be vast, and a page that is not in memory has never been written. */
static void keep_resident(uintptr_t start, uintptr_t end) {
  while (start < end) {
    uint8_t resident[PAGES_A_CALL];
    uintptr_t first = start & ~(MUZZ_PAGE - 1), stop = first + PAGES_A_CALL * MUZZ_PAGE;
    if (stop > end) stop = end;
    if (muzz_syscall(SYS_mincore, first, stop - first, resident)) return;
    for (size_t page = 0; start < stop; page++) {
      uintptr_t next = first + (page + 1) * MUZZ_PAGE;
      if (resident[page] & 1) keep(start, next < end ? next : end);
      start = next;
    }
  }
}

/* Keeps what the part of a thread's stack that is in use points to, and its thread-local storage.
 */
static void keep_thread(const struct muzz_thread *thread, uintptr_t stack_pointer) {
  uintptr_t start = (uintptr_t)thread->stack, end = start + thread->stack_bytes;
  /* A thread that is on a coroutine's stack or a spare one may be using any part of its own. */
  keep_resident(stack_pointer - start < end - start ? stack_pointer : start, end);
  /* The main thread's storage is in a mapping of its own, and another's is below its handle. */
  if (thread->number && thread->handle - end < MOST_LOCALS)
    keep(end, thread->handle + THREAD_BYTES);
}

static __attribute__((noinline)) void keep_own_thread(void *thread) {
  __builtin_unwind_init(); /* pushes the registers, which may hold pointers too */
  volatile char lowest = 0;
  keep_thread(thread, (uintptr_t)&lowest);
}

static void keep_mapping(uintptr_t start, uintptr_t end, bool of_file) {
  bool ours = start >= MUZZ_ARENA_START && start < MUZZ_OWN_END;
  if (!ours && start - MUZZ_SHADOW_START >= MUZZ_SHADOW_BYTES) keep_resident(start, end);
}

static void report(const struct candidate *leak) {
  const struct block *block = (const struct block *)leak->start - 1;
  struct muzz_record *record = &muzz_shared->record;
  if (!(muzz_flags & MUZZ_RUN_RECORD))
    return muzz_note_pair(MUZZ_PAIR_LOST_BLOCK, block->origin >> 32, 0);
  const struct muzz_block_event *event = (const struct muzz_block_event *)block->origin;
  uint64_t place = 0;
  for (uint32_t i = 0; i < event->stack.depth; i++) place = muzz_mix(place, event->stack.frames[i]);
  for (uint32_t i = 0; i < record->fault_count; i++)
    if (record->faults[i].object == place) return;
  if (record->fault_count == MUZZ_MAX_FAULTS) return;
  record->faults[record->fault_count++] = (struct muzz_fault){
      .object = place,
      .kind = MUZZ_PAIR_LOST_BLOCK,
      .detail = block->size < UINT32_MAX ? block->size : UINT32_MAX,
      .thread = event->thread,
      .step = muzz_steps,
      .stack = event->stack,
  };
}

void muzz_find_lost_blocks(uintptr_t stack_pointer) {
  if (muzz_likely(!(muzz_flags & MUZZ_RUN_LEAKS)) || !muzz_scheduling) return;
  uintptr_t arena_end = muzz_arena_top;
  candidates = muzz_allocate(0);
  for (const struct block *block = NULL; (block = next_block(block));) {
    if (block->freed || !block->origin) continue;
    *(struct candidate *)muzz_allocate(sizeof *candidates) =
        (struct candidate){start_of(block), start_of(block) + block->size};
    count++;
  }
  if (!count) return;
  keep_thread(muzz_current, stack_pointer);
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i] != muzz_current) muzz_visit(muzz_live[i], keep_own_thread, muzz_live[i]);
  for (const struct block *block = NULL; (block = next_block(block));)
    if (!block->freed && !block->origin)
      keep_resident(start_of(block), start_of(block) + block->size);
  keep(MUZZ_ARENA_START, arena_end);
  muzz_each_fake_frame(keep);
  muzz_each_writable_mapping(keep_mapping);
  /* Only the first block of a lost list or tree is reported. */
  for (struct candidate *each = candidates; each < candidates + count; each++)
    if (!each->mark) mark_from(each->start, each->end, INDIRECT, each);
  for (const struct candidate *each = candidates; each < candidates + count; each++)
    if (!each->mark) report(each);
}
#endif
