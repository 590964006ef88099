/* The fast variant's allocator. It takes few pages, and gives the same addresses in every process.
 *
 * Each block lies between poisoned redzones, and a freed block stays poisoned in a quarantine
 * before it is used again. The heap grows only at its top, so that the reset has little to undo. */
#ifdef MUZZ_FAST
#include "atomics/atomics.h"
#include "block.h"
#include "choices/choices.h"
#include "cost.h"
#include "detect/races/races.h"
#include "explore/explore.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

/* As in AddressSanitizer, a larger block has a larger redzone after it. */
enum { SMALLEST_REDZONE = 16, LARGEST_REDZONE = 2048, SHARE_OF_REDZONE = 4 };
/* libFuzzer's quarantine holds 10 MB. A larger one means more memory to reset after a run. */
enum { QUARANTINE_BYTES = 8 << 20 };
/* Of a larger freed block only so much is poisoned, since its pages may never have been used. */
enum { MOST_POISONED = 64 << 20 };
/* Moving a block shows the use of a stale pointer. But a buffer that grows by small steps would
 * take quadratic time, so after this many moves it grows in place where it can. */
enum { MOST_MOVES = 64 };
/* What allocating and freeing a block add to a run's cost, in about nanoseconds. This is all that
 * is counted of much prebuilt code. */
enum { BLOCK_COST = 40 };
enum { ALIGNMENT = 16, SMALL = 256, CLASSES = SMALL / ALIGNMENT + 4 * 32 };

static struct block *oldest, *newest, *free_lists[CLASSES];
static size_t quarantined;
/* The heap is poisoned from its top up to here, for an overflow that jumps over a redzone. */
static uintptr_t poisoned_end;
static bool busy;
/* Of `setup.watched_block`. Unwinding is too slow to do for every block. */
static struct muzz_block_event allocated, freed;
/* The heap's top when this run began. */
static uintptr_t early_end;

/* Under our scheduler no other thread can be in here. */
static void lock(void) {
  if (muzz_likely(muzz_scheduling)) return;
  while (__atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE)) muzz_syscall(SYS_sched_yield);
}

static void unlock(void) { __atomic_store_n(&busy, false, __ATOMIC_RELEASE); }

/* Sizes go up in steps of 16 bytes, and then four to each power of two. `room` gets the size of the
 * class, which has space for the redzone too. */
static unsigned classify(size_t size, size_t *room) {
  size_t more = size / SHARE_OF_REDZONE;
  size += SMALLEST_REDZONE + (more < LARGEST_REDZONE ? more : LARGEST_REDZONE);
  if (size <= SMALL) {
    *room = MUZZ_ROUND_UP(size, ALIGNMENT);
    return *room / ALIGNMENT - 1;
  }
  unsigned shift = 61 - __builtin_clzl(size - 1);
  *room = MUZZ_ROUND_UP(size, 1UL << shift);
  return SMALL / ALIGNMENT + (shift - 6) * 4 + (*room >> shift) - 5;
}

static uintptr_t lesser(uintptr_t one, uintptr_t other) { return one < other ? one : other; }

void muzz_capture_event(struct muzz_block_event *event) {
  event->thread = muzz_current->number;
  muzz_capture_aside(muzz_current, &event->stack);
}

static __attribute__((noinline)) void note_event(struct muzz_block_event *event) {
  if (!(muzz_flags & MUZZ_RUN_RECORD) && early_end) return;
  if (event == &allocated) freed.stack.depth = 0;
  muzz_capture_event(event);
}

static bool is_watched(const struct block *block) {
  return muzz_unlikely(muzz_shared && start_of(block) == muzz_shared->setup.watched_block);
}

/* Takes a block from the top of the heap. Only the part below *clean has been poisoned. */
static struct block *extend(size_t room, size_t alignment, uintptr_t *clean) {
  if (muzz_unlikely(!muzz_heap_top)) {
    muzz_reserve_shadow();
    poisoned_end = (uintptr_t)muzz_reserve(MUZZ_HEAP_START, MUZZ_HEAP_BYTES);
    muzz_heap_top = poisoned_end + LARGEST_REDZONE;
    muzz_poison(poisoned_end, muzz_heap_top, MUZZ_POISON_HEAP_REDZONE);
  }
  uintptr_t start = MUZZ_ROUND_UP(muzz_heap_top + sizeof(struct block), alignment);
  if (start + room >= MUZZ_HEAP_START + MUZZ_HEAP_BYTES - 2 * MUZZ_HEAP_MARGIN) return NULL;
  *clean = poisoned_end;
  muzz_heap_top = start + room;
  muzz_count_block(room);
  if (muzz_unlikely(muzz_heap_top + MUZZ_HEAP_MARGIN / 2 > poisoned_end)) {
    uintptr_t from = poisoned_end > muzz_heap_top ? poisoned_end : muzz_heap_top;
    poisoned_end = muzz_heap_top + MUZZ_HEAP_MARGIN;
    muzz_poison(from, poisoned_end, MUZZ_POISON_HEAP_REDZONE);
  }
  muzz_poison(start - sizeof(struct block), start, MUZZ_POISON_HEAP_HEADER);
  return (struct block *)start - 1;
}

/* The shadow is 0 already from `clean` on. A large block that is never used thus costs nothing. */
static void set_size(struct block *block, size_t size, size_t room, uintptr_t clean) {
  uintptr_t start = start_of(block), end = start + size;
  block->size = size;
  if (clean > start) muzz_poison(start, lesser(end, clean), 0);
  muzz_poison(end, lesser(start + room, end + MUZZ_HEAP_MARGIN), MUZZ_POISON_HEAP_REDZONE);
  if (size % MUZZ_GRANULE) *muzz_shadow(end) = size % MUZZ_GRANULE;
}

static inline __attribute__((always_inline)) void *allocate(size_t size, size_t alignment,
                                                            bool zeroed) {
  if (muzz_unlikely(muzz_allocating_for_us)) return muzz_allocate(size);
  if (muzz_unlikely(size >= MUZZ_HEAP_BYTES / 4) || muzz_fails(MUZZ_DECISION_MEMORY))
    return errno = ENOMEM, NULL;
  size_t room;
  unsigned class = classify(size, &room);
  uintptr_t clean = UINTPTR_MAX;
  lock();
  struct block *block = free_lists[class];
  bool reused = block && start_of(block) % alignment == 0;
  if (reused)
    free_lists[class] = block->next;
  else
    block = extend(room, alignment, &clean);
  unlock();
  if (!block) return errno = ENOMEM, NULL;
  if (reused && zeroed) muzz_unchecked_fill(block + 1, 0, size);
  *block = (struct block){0};
  set_size(block, size, room, clean);
  muzz_race_allocation(block + 1, size);
  if (is_watched(block)) note_event(&allocated);
  MUZZ_EXPLORE(allocation(class, false));
  if (muzz_unlikely(muzz_flags & (MUZZ_RUN_LEAKS | MUZZ_RUN_RECORD)))
    block->origin = muzz_flags & MUZZ_RUN_LEAKS ? muzz_block_origin() : __muzz_site;
  return block + 1;
}

/* The block that `pointer` is the start of, or null. */
static struct block *block_at(const void *pointer) {
  uintptr_t address = (uintptr_t)pointer;
  struct block *block = (struct block *)pointer - 1;
  bool valid = address - MUZZ_HEAP_START < muzz_heap_bytes() && address % ALIGNMENT == 0 &&
               is_header((uintptr_t)block);
  return valid ? block : NULL;
}

static void refuse(const char *name, const void *pointer) {
  muzz_memory_error(name, (uintptr_t)pointer, muzz_find_block((uintptr_t)pointer));
}

static struct block *block_to_free(const void *pointer) {
  struct block *block = block_at(pointer);
  if (muzz_likely(block && !block->freed)) return block;
  refuse(block ? "double-free" : "bad-free", pointer);
  return NULL;
}

void __muzz_allocated(const void *pointer, uint32_t family) {
  struct block *block = block_at(pointer);
  if (block) block->family = family;
}

void __muzz_releasing(const void *pointer, uint32_t family, uint64_t size) {
  const struct block *block = block_at(pointer);
  if (!block || block->freed || !block->family || muzz_flags & MUZZ_RUN_LENIENT) return;
  if (block->family != family) return refuse("alloc-dealloc-mismatch", pointer);
  if (size && size != block->size) refuse("new-delete-type-mismatch", pointer);
}

/* What libc has allocated for the runtime comes from the arena, and is never given back. */
static bool is_in_arena(const void *pointer) {
  return (uintptr_t)pointer - MUZZ_ARENA_START < MUZZ_ARENA_BYTES;
}

static void release_oldest(void) {
  struct block *block = oldest;
  size_t room;
  unsigned class = classify(block->size, &room);
  oldest = block->next;
  quarantined -= room;
  block->next = free_lists[class];
  free_lists[class] = block;
}

static void release(struct block *block) {
  size_t size = block->size, room;
  uintptr_t start = start_of(block);
  unsigned class = classify(size, &room);
  MUZZ_EXPLORE(allocation(class, true));
  muzz_result->cost += BLOCK_COST;
  muzz_race_free(block + 1, size);
  muzz_weak_forget(block + 1, size);
  if (is_watched(block)) note_event(&freed);
  uintptr_t end = MUZZ_ROUND_UP(start + lesser(size, MOST_POISONED), MUZZ_GRANULE);
  muzz_poison(start, end, MUZZ_POISON_FREED);
  block->freed = true;
  block->next = NULL;
  lock();
  *(oldest ? &newest->next : &oldest) = block;
  newest = block;
  quarantined += room;
  size_t limit = muzz_flags & MUZZ_RUN_REUSE && !muzz_in_prologue ? 0 : QUARANTINE_BYTES;
  while (quarantined > limit) release_oldest();
  unlock();
}

void muzz_seal_quarantine(void) {
  if (muzz_in_prologue || muzz_is_format_1()) return;
  oldest = NULL;
  quarantined = 0;
}

void muzz_begin_heap_checks(void) {
  early_end = muzz_heap_top;
  muzz_seal_quarantine();
}

struct muzz_object muzz_find_block(uintptr_t address) {
  if (address - MUZZ_HEAP_START >= poisoned_end - MUZZ_HEAP_START) return (struct muzz_object){0};
  uintptr_t before = address & ~(ALIGNMENT - 1UL), after = before + ALIGNMENT;
  while (before > MUZZ_HEAP_START && !is_header(before)) before -= ALIGNMENT;
  while (after < address + LARGEST_REDZONE && !is_header(after)) after += ALIGNMENT;
  if (is_header(before) && address < start_of((struct block *)before)) {
    after = before;
    do before -= ALIGNMENT;
    while (before > MUZZ_HEAP_START && !is_header(before));
  }
  const struct block *left = is_header(before) ? (struct block *)before : NULL;
  const struct block *right = is_header(after) ? (struct block *)after : NULL;
  /* Between two blocks, a live one is the likelier to be meant, and then the nearer one. */
  const struct block *block = left ?: right;
  uintptr_t left_end = left ? start_of(left) + left->size : 0;
  if (left && right && address >= left_end &&
      (left->freed == right->freed ? 2 * (start_of(right) - address) < address - left_end
                                   : left->freed))
    block = right;
  return block ? (struct muzz_object){start_of(block), block->size} : (struct muzz_object){0};
}

uint32_t muzz_allocation_site(const void *address) {
  /* Finding the block takes time in proportion to its size, and a run uses few locks many times. */
  enum { REMEMBERED = 64 };
  static struct muzz_object remembered[REMEMBERED];
  uintptr_t at = (uintptr_t)address;
  struct muzz_object *object = &remembered[muzz_mix(at, 0) % REMEMBERED];
  if (at - object->start >= object->size) *object = muzz_find_block(at);
  if (at - object->start >= object->size) return 0;
  const struct block *block = (const struct block *)object->start - 1;
  return block->freed || muzz_flags & MUZZ_RUN_LEAKS ? 0 : block->origin;
}

void muzz_describe_place(uintptr_t address, struct muzz_place *place) {
  bool on_heap = address - MUZZ_HEAP_START < MUZZ_HEAP_BYTES;
  struct muzz_object object = on_heap ? muzz_find_block(address) : muzz_find_global(address);
  *place = (struct muzz_place){0};
  if (address - object.start >= object.size) return;
  place->start = object.start;
  place->size = object.size;
  place->site = on_heap ? muzz_allocation_site((void *)address) : 0;
  if (object.start == muzz_shared->setup.watched_block) place->allocated = allocated;
}

void muzz_tell_history(struct muzz_memory_error *error) {
  error->on_heap = error->object - MUZZ_HEAP_START < MUZZ_HEAP_BYTES && !error->function;
  error->early = muzz_starting || error->object < early_end;
  if (error->object != muzz_shared->setup.watched_block) return;
  error->allocated = allocated;
  error->freed = freed;
}

__attribute__((weak)) void free(void *pointer) {
  if (!pointer || muzz_unlikely(is_in_arena(pointer))) return;
  struct block *block = block_to_free(pointer);
  if (block) release(block);
}

__attribute__((weak)) void *malloc(size_t size) { return allocate(size, ALIGNMENT, false); }

__attribute__((weak)) void *calloc(size_t count, size_t size) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total)) return errno = ENOMEM, NULL;
  return allocate(total, ALIGNMENT, true);
}

__attribute__((weak)) size_t malloc_usable_size(void *pointer) {
  const struct block *block = pointer && !is_in_arena(pointer) ? block_to_free(pointer) : NULL;
  return block ? block->size : 0;
}

__attribute__((weak)) void *realloc(void *pointer, size_t size) {
  if (!pointer) return malloc(size);
  if (!size) return free(pointer), NULL;
  struct block *block = is_in_arena(pointer) ? NULL : block_to_free(pointer);
  size_t room, old_room;
  if (block && block->moves == MOST_MOVES && size < MUZZ_HEAP_BYTES && size >= block->size &&
      classify(size, &room) == classify(block->size, &old_room)) {
    uintptr_t end = start_of(block) + size;
    muzz_poison(start_of(block) + block->size, end, 0);
    set_size(block, size, room, 0);
    return pointer;
  }
  void *moved = allocate(size, ALIGNMENT, false);
  if (!moved) return NULL;
  /* The arena does not keep sizes. Copying too much from it is safe, as all of it is mapped. */
  muzz_unchecked_copy(moved, pointer, block ? lesser(size, block->size) : size);
  if (!block) return moved;
  if (!is_in_arena(moved)) ((struct block *)moved)[-1].moves = lesser(block->moves + 1, MOST_MOVES);
  release(block);
  return moved;
}

__attribute__((weak)) void *memalign(size_t alignment, size_t size) {
  if (alignment >= MUZZ_HEAP_BYTES) return errno = ENOMEM, NULL;
  alignment = alignment <= ALIGNMENT ? ALIGNMENT : 1UL << (64 - __builtin_clzl(alignment - 1));
  return allocate(size, alignment, false);
}

__attribute__((weak)) int posix_memalign(void **result, size_t alignment, size_t size) {
  if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
  void *pointer = memalign(alignment, size);
  if (!pointer) return ENOMEM;
  *result = pointer;
  return 0;
}

__attribute__((weak)) void *aligned_alloc(size_t alignment, size_t size) {
  return memalign(alignment, size);
}

__attribute__((weak)) void *valloc(size_t size) { return memalign(MUZZ_PAGE, size); }

__attribute__((weak)) void *pvalloc(size_t size) {
  return memalign(MUZZ_PAGE, MUZZ_ROUND_UP(size, MUZZ_PAGE));
}
#endif
