/* The fast variant's allocator. It takes few pages, gives the same addresses in every process, and
 * makes most misuse of the heap visible at little cost: freed memory and the bytes after a block
 * hold poison, and a freed block waits in quarantine before it is used again. */
#ifdef MUZZ_FAST
#include "core.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum {
  GUARD = 8,             /* poisoned bytes after each block */
  POISONED_BYTES = 2048, /* of a freed block; the fields that matter come first */
  QUARANTINE_BYTES = 1 << 20,
  SMALL = 256,
  CLASSES = SMALL / 16 + 4 * 32,
};
enum { IN_USE = 0xa110, FREED = 0xf4ee, ALIGNED = 0xa119 };

struct block {
  struct block *next; /* in quarantine or a free list; for ALIGNED, the block that holds it */
  uint64_t size : 48;
  uint64_t state : 16;
};

static struct block *oldest, *newest, *free_lists[CLASSES];
static size_t quarantined;
static bool busy;

/* Under our scheduler no other thread can be in here. */
static void lock(void) {
  if (muzz_likely(muzz_scheduling)) return;
  while (__atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE)) muzz_syscall(SYS_sched_yield);
}

static void unlock(void) { __atomic_store_n(&busy, false, __ATOMIC_RELEASE); }

/* Steps of 16 bytes, then four sizes to each power of two. */
static unsigned classify(size_t size, size_t *room) {
  size += GUARD;
  if (size <= SMALL) {
    *room = MUZZ_ROUND_UP(size, 16);
    return *room / 16 - 1;
  }
  unsigned shift = 61 - __builtin_clzl(size - 1);
  *room = MUZZ_ROUND_UP(size, 1UL << shift);
  return SMALL / 16 + (shift - 6) * 4 + (*room >> shift) - 5;
}

static size_t poisoned_part(size_t size) { return size < POISONED_BYTES ? size : POISONED_BYTES; }

static void set_guard(struct block *block, uint64_t value) {
  __builtin_memcpy((char *)(block + 1) + block->size, &value, GUARD);
}

static bool checking(void) { return muzz_unlikely(muzz_flags & MUZZ_RUN_CHECK) && muzz_scheduling; }

static void *allocate(size_t size, bool zeroed) {
  if (muzz_unlikely(muzz_allocating_for_us)) return muzz_allocate(size);
  if (muzz_unlikely(size >= MUZZ_HEAP_BYTES / 4)) return errno = ENOMEM, NULL;
  size_t room;
  unsigned class = classify(size, &room);
  lock();
  if (muzz_unlikely(!muzz_heap_top))
    muzz_heap_top = (uintptr_t)muzz_reserve(MUZZ_HEAP_START, MUZZ_HEAP_BYTES);
  struct block *block = free_lists[class];
  bool reused = block;
  if (reused) {
    free_lists[class] = block->next;
  } else if (muzz_heap_top + room < MUZZ_HEAP_START + MUZZ_HEAP_BYTES - MUZZ_PAGE) {
    block = (struct block *)muzz_heap_top;
    muzz_heap_top += sizeof *block + room;
  } else {
    unlock();
    return errno = ENOMEM, NULL;
  }
  unlock();
  if (reused) {
    set_guard(block, 0);
    memset(block + 1, 0, zeroed && size > POISONED_BYTES ? room : poisoned_part(room));
    if (checking()) muzz_acquire(block);
  }
  *block = (struct block){.size = size, .state = IN_USE};
  set_guard(block, MUZZ_POISON);
  return block + 1;
}

static _Noreturn void refuse(const void *pointer, const char *message) {
  muzz_shared->record.address = (uintptr_t)pointer;
  muzz_end_run(MUZZ_OUTCOME_MEMORY, 0, message);
}

static struct block *find_block(const void *pointer) {
  uintptr_t address = (uintptr_t)pointer;
  if (address <= MUZZ_HEAP_START || address >= muzz_heap_top || address % 16)
    refuse(pointer, "bad-free");
  struct block *block = (struct block *)pointer - 1;
  if (block->state == ALIGNED) block = block->next;
  if (block->state == FREED) refuse(pointer, "double-free");
  if (block->state != IN_USE) refuse(pointer, "bad-free");
  return block;
}

static bool is_ours(const void *pointer) {
  return (uintptr_t)pointer - MUZZ_ARENA_START < MUZZ_ARENA_BYTES;
}

static void release_oldest(void) {
  struct block *block = oldest;
  size_t room;
  unsigned class = classify(block->size, &room);
  oldest = block->next;
  quarantined -= block->size + sizeof *block;
  block->next = free_lists[class];
  free_lists[class] = block;
}

__attribute__((weak)) void free(void *pointer) {
  if (!pointer || muzz_unlikely(is_ours(pointer))) return;
  struct block *block = find_block(pointer);
  size_t size = block->size;
  uint64_t guard;
  __builtin_memcpy(&guard, (char *)(block + 1) + size, GUARD);
  if (guard != MUZZ_POISON) refuse(pointer, "heap-buffer-overflow");
  if (checking()) {
    muzz_check_access(__muzz_site, (uintptr_t)(block + 1), size, true, false);
    muzz_release(block);
  }
  uint64_t *words = (uint64_t *)(block + 1);
  for (size_t i = 0, count = (poisoned_part(size) + 7) / 8; i < count; i++) words[i] = MUZZ_POISON;
  block->state = FREED;
  block->next = NULL;
  lock();
  *(oldest ? &newest->next : &oldest) = block;
  newest = block;
  quarantined += size + sizeof *block;
  size_t limit = muzz_flags & MUZZ_RUN_REUSE && !muzz_in_prologue ? 0 : QUARANTINE_BYTES;
  while (quarantined > limit) release_oldest();
  unlock();
}

__attribute__((weak)) void *malloc(size_t size) { return allocate(size, false); }

__attribute__((weak)) void *calloc(size_t count, size_t size) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total)) return errno = ENOMEM, NULL;
  return allocate(total, true);
}

__attribute__((weak)) size_t malloc_usable_size(void *pointer) {
  if (!pointer) return 0;
  struct block *block = find_block(pointer);
  return (char *)(block + 1) + block->size - (char *)pointer;
}

__attribute__((weak)) void *realloc(void *pointer, size_t size) {
  if (!pointer) return allocate(size, false);
  if (!size) return free(pointer), NULL;
  /* Ours have no header, and what follows one can be read. */
  size_t old_size = is_ours(pointer) ? size : malloc_usable_size(pointer);
  struct block *block = (struct block *)pointer - 1;
  size_t room, old_room;
  if (old_size > POISONED_BYTES && !is_ours(pointer) && block->state == IN_USE &&
      classify(size, &room) == classify(old_size, &old_room)) {
    /* A buffer that grows by small steps would otherwise take quadratic time. */
    set_guard(block, 0);
    block->size = size;
    set_guard(block, MUZZ_POISON);
    return pointer;
  }
  void *moved = allocate(size, false);
  if (!moved) return NULL;
  memcpy(moved, pointer, size < old_size ? size : old_size);
  free(pointer);
  return moved;
}

__attribute__((weak)) void *memalign(size_t alignment, size_t size) {
  if (alignment <= 16) return allocate(size, false);
  if (alignment >= MUZZ_HEAP_BYTES || size >= MUZZ_HEAP_BYTES) return errno = ENOMEM, NULL;
  alignment = 1UL << (64 - __builtin_clzl(alignment - 1));
  char *start = allocate(size + alignment, false);
  if (!start) return NULL;
  struct block *inner = (struct block *)MUZZ_ROUND_UP((uintptr_t)start + 1, alignment) - 1;
  *inner = (struct block){.next = (struct block *)start - 1, .state = ALIGNED};
  return inner + 1;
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
