/* Memory that the target maps itself. What a run maps is unmapped after it. A change to any older
 * mapping cannot be undone, and costs a new worker. */
#include "detect/memory/shadow.h"
#include "detect/races/races.h"
#include "explore/explore.h"
#include "files/memory_files.h"

#include <sys/mman.h>

/* The ranges are searched one by one. A run with more gets the next one a new worker instead. */
#define MAX_RANGES 4096

/* Each run that resumes maps these anew, and more would take as long as most openings. */
#define MAX_COPIED (1UL << 20)
/* A real file's mapping, one that cannot be read, or one of which a part was changed. */
#define NOT_COPYABLE (-1)

struct range {
  uintptr_t start, end;
  bool shared;
  bool of_memory_file;
  bool counted;      /* against the memory limit */
  int8_t protection; /* or NOT_COPYABLE */
  const char *copy;  /* as the opening left it */
};

static struct {
  uint32_t count;
  uint64_t bytes;
  struct range ranges[MAX_RANGES];
} mapped;
static char *copies;
bool muzz_os_any_shared;

static void add(struct range range) {
  os.touched |= OS_TOUCHED_MAPPINGS;
  if (mapped.count == MAX_RANGES) return muzz_taint();
  mapped.ranges[mapped.count++] = range;
  muzz_os_any_shared |= range.shared;
  if (range.counted) mapped.bytes += range.end - range.start;
}

static struct range moved(struct range range, uintptr_t start, uintptr_t end) {
  range.start = start, range.end = end;
  return range;
}

static void subtract(uintptr_t start, uintptr_t end) {
  muzz_race_forget((void *)start, end - start);
  for (uint32_t i = 0; i < mapped.count;) {
    struct range range = mapped.ranges[i];
    if (range.end <= start || range.start >= end) {
      i++;
      continue;
    }
    mapped.ranges[i] = mapped.ranges[--mapped.count];
    if (range.counted) mapped.bytes -= range.end - range.start;
    if (range.start < start) add(moved(range, range.start, start));
    if (range.end > end) add(moved(range, end, range.end));
  }
}

static const struct range *range_at(uintptr_t address) {
  for (const struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++)
    if (address >= range->start && address < range->end) return range;
  return NULL;
}

/* The run is about to change these pages' mapping, which cannot be undone unless it made them. */
static void claim(uintptr_t start, size_t size) {
  uintptr_t end = start + MUZZ_ROUND_UP(size, MUZZ_PAGE);
  MUZZ_EXPLORE(end_of_life(start, end));
  for (const struct range *range; start < end && (range = range_at(start));) start = range->end;
  if (start < end && !muzz_starting) muzz_taint();
}

static void check_limit(size_t more) {
  uint64_t limit = muzz_shared->setup.memory_bytes;
  if (limit && mapped.bytes + more > limit) os_limit("it mapped more memory than -m allows");
}

static long map(struct call *call) {
  size_t size = MUZZ_ROUND_UP((size_t)call->a[1], MUZZ_PAGE);
  int flags = call->a[3], fd = call->a[4];
  bool shared = flags & MAP_SHARED, writable = call->a[2] & PROT_WRITE;
  if (!(flags & MAP_ANONYMOUS)) {
    if ((unsigned)fd >= MUZZ_FIRST_FD) return -EBADF;
    os_use(fd);
    if (shared && writable && os_descriptor(fd)->kind == OS_INPUT) return -EACCES;
  }
  /* Reserving is free. Python watches what is really used, but private pages only, and so these
   * are the two ways to take memory behind its back. */
  bool counted = flags & MAP_POPULATE || (shared && writable && flags & MAP_ANONYMOUS);
  if (counted) check_limit(size);
  if (flags & MAP_FIXED) claim(call->a[0], size);
  long start = os_pass(call);
  if (OS_FAILED(start)) return start;
  subtract(start, start + size);
  muzz_forget_poison(start, size);
  bool of_memory_file = !(flags & MAP_ANONYMOUS) && os_is_memory_file(fd);
  bool is_memory = of_memory_file || (flags & MAP_ANONYMOUS && !shared);
  bool copyable = is_memory && call->a[2] & PROT_READ && !(flags & (MAP_GROWSDOWN | MAP_HUGETLB));
  add((struct range){start, start + size, shared && writable, of_memory_file, counted,
                     copyable ? (int8_t)call->a[2] : NOT_COPYABLE});
  return start;
}

static long unmap(struct call *call) {
  claim(call->a[0], call->a[1]);
  long result = os_pass(call);
  if (!result) subtract(call->a[0], call->a[0] + MUZZ_ROUND_UP((size_t)call->a[1], MUZZ_PAGE));
  return result;
}

/* Such a change is imitated neither for a memory file nor by a second snapshot. */
static void alter(uintptr_t start, size_t size) {
  claim(start, size);
  for (struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++) {
    if (range->end <= start || range->start > start + size - (size > 0)) continue;
    if (range->of_memory_file) os_need_real_files();
    range->protection = NOT_COPYABLE;
  }
}

static long remap(struct call *call) {
  uintptr_t old = call->a[0];
  size_t old_size = MUZZ_ROUND_UP((size_t)call->a[1], MUZZ_PAGE);
  size_t size = MUZZ_ROUND_UP((size_t)call->a[2], MUZZ_PAGE);
  alter(old, old_size);
  if (call->a[3] & MREMAP_FIXED) claim(call->a[4], size);
  struct range range = range_at(old) ? *range_at(old) : (struct range){0};
  if (range.counted && size > old_size) check_limit(size - old_size);
  long start = os_pass(call);
  if (OS_FAILED(start)) return start;
  if (!(call->a[3] & MREMAP_DONTUNMAP)) subtract(old, old + old_size);
  subtract(start, start + size);
  muzz_forget_poison(start, size);
  range.protection = NOT_COPYABLE;
  add(moved(range, start, start + size));
  return start;
}

static long protect(struct call *call) {
  alter(call->a[0], call->a[1]);
  return os_pass(call);
}

static long advise(struct call *call) {
  switch ((int)call->a[2]) {
  case MADV_DONTNEED:
  case MADV_REMOVE:
    return protect(call);
  case MADV_DONTFORK:
  case MADV_WIPEONFORK:
    /* Each run would find these pages gone, as if it were the program's child. */
    if (muzz_starting) muzz_fork_early();
    return protect(call);
  default: /* the rest is only advice, and MADV_FREE would lose data at a time of its choosing */
    return 0;
  }
}

static long move_break(struct call *call) {
  return call->a[0] ? os_pass_and_taint(call) : os_pass(call);
}

bool muzz_os_maps_shared(const void *address) {
  const struct range *range = range_at((uintptr_t)address);
  return range && range->shared;
}

void os_keep_mappings(void) {
  copies = muzz_lasting(2 * MAX_COPIED); /* with their shadow */
  for (uint32_t i = 0; i < mapped.count; i++)
    if (mapped.ranges[i].shared) muzz_fork_early();
  if (!muzz_shared->setup.fork_early) mapped.count = mapped.bytes = 0;
}

bool os_has_own_mappings(void) { return mapped.count; }

void os_undo_mappings(void) {
  /* Any other worker is about to exit, and may be standing on one of these as its stack. */
  if (!os_resets()) return;
  if (range_at((uintptr_t)__builtin_frame_address(0))) return muzz_taint();
  for (const struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++)
    muzz_syscall(SYS_munmap, range->start, range->end - range->start);
}

#ifdef MUZZ_FAST
bool os_can_keep_mappings(void) {
  size_t bytes = 0;
  for (const struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++) {
    if (range->protection == NOT_COPYABLE) return false;
    bytes += range->end - range->start;
  }
  /* The copy would lack the frames that are yet to come. */
  return bytes <= MAX_COPIED && !range_at((uintptr_t)__builtin_frame_address(0));
}

void os_copy_mappings(void) {
  char *copy = copies;
  for (struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++) {
    size_t size = range->end - range->start;
    range->copy = copy;
    muzz_unchecked_copy(copy, (void *)range->start, size);
    muzz_unchecked_copy(copy + size, muzz_shadow(range->start), size / MUZZ_GRANULE);
    copy += size + size / MUZZ_GRANULE;
  }
}

void os_map_again(void) {
  if (!mapped.count) return;
  long faults = muzz_count_faults();
  for (const struct range *range = mapped.ranges; range < mapped.ranges + mapped.count; range++) {
    size_t size = range->end - range->start;
    if (muzz_syscall(SYS_mmap, range->start, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1) < 0)
      muzz_fail("muzz could not map memory again: the machine is out of memory");
    muzz_unchecked_copy((void *)range->start, range->copy, size);
    muzz_unchecked_copy(muzz_shadow(range->start), range->copy + size, size / MUZZ_GRANULE);
    muzz_syscall(SYS_mprotect, range->start, size, range->protection);
  }
  muzz_excuse_faults(muzz_count_faults() - faults);
}
#endif

const struct rule os_mapping_rules[] = {
    RULE(mmap, map, 0),
    RULE(munmap, unmap, 0),
    RULE(mremap, remap, 0),
    RULE(mprotect, protect, 0),
    RULE(madvise, advise, 0),
    RULE(brk, move_break, 0),
    {0},
};
