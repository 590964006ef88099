/* The runtime's own memory, apart from the target's. */
#include "core.h"

#include <sys/mman.h>

uintptr_t muzz_arena_top, muzz_heap_top;
bool muzz_allocating_for_us;
static uintptr_t arena_end, lasting_top, lasting_end;

_Noreturn void muzz_fail(const char *message) {
  size_t length = 0;
  while (message[length]) length++;
  muzz_syscall(SYS_write, 2, message, length);
  muzz_syscall(SYS_write, 2, "\n", 1);
  for (;;) muzz_syscall(SYS_exit_group, 2);
}

/* Helgrind fills in a shadow for all of a mapping that is usable from the start. For ours that
 * would take gigabytes. */
long muzz_map(uintptr_t address, size_t size, int flags, int file) {
  long start = muzz_syscall(SYS_mmap, address, size, PROT_NONE, flags, file, 0);
  if (start < 0) return start;
  return muzz_syscall(SYS_mprotect, start, size, PROT_READ | PROT_WRITE) ?: start;
}

void *muzz_reserve(uintptr_t address, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
#ifdef MUZZ_FAST
  flags |= MAP_FIXED_NOREPLACE;
#else
  address = 0; /* the sanitizers lay out the address space */
#endif
  long start = muzz_map(address, size, flags, -1);
  if (start < 0) muzz_fail("muzz could not reserve address space: lift `ulimit -v`");
  return (void *)start;
}

void *muzz_lasting(size_t size) {
  if (!lasting_top) {
    lasting_top = (uintptr_t)muzz_reserve(MUZZ_LASTING_START, MUZZ_LASTING_BYTES);
    lasting_end = lasting_top + MUZZ_LASTING_BYTES;
  }
  uintptr_t start = MUZZ_ROUND_UP(lasting_top, size >= MUZZ_PAGE ? MUZZ_PAGE : 64);
  lasting_top = start + size;
  if (lasting_top > lasting_end) muzz_fail("the program's writable data is too large for muzz");
  return (void *)start;
}

void *muzz_allocate(size_t size) {
  if (muzz_unlikely(!muzz_arena_top)) {
    muzz_arena_top = (uintptr_t)muzz_reserve(MUZZ_ARENA_START, MUZZ_ARENA_BYTES);
    arena_end = muzz_arena_top + MUZZ_ARENA_BYTES;
  }
  uintptr_t start = muzz_arena_top;
  if (size > arena_end - start) muzz_end_run(MUZZ_OUTCOME_LIMIT, 0, "too much to keep track of");
  muzz_arena_top += MUZZ_ROUND_UP(size, 16);
  return (void *)start;
}
