/* The functions that LLVM's pass calls, and those of <sanitizer/asan_interface.h>. */
#ifdef MUZZ_FAST
#include "shadow.h"

#include <sys/mman.h>

/* ---- Accesses ---- */

/* instrument/checks.py puts inline tests in the place of the pass's calls, but for odd sizes. */
void __asan_loadN_noabort(const void *address, size_t size) {
  muzz_check_range(address, size, false);
}
void __asan_storeN_noabort(const void *address, size_t size) {
  muzz_check_range(address, size, true);
}

#define SET_SHADOW(value)                                                                          \
  void __asan_set_shadow_##value(void *shadow, size_t size) {                                      \
    muzz_unchecked_fill(shadow, 0x##value, size);                                                  \
  }
/* clang-format off */
SET_SHADOW(00) SET_SHADOW(01) SET_SHADOW(02) SET_SHADOW(03) SET_SHADOW(04) SET_SHADOW(05)
SET_SHADOW(06) SET_SHADOW(07) SET_SHADOW(f1) SET_SHADOW(f2) SET_SHADOW(f3) SET_SHADOW(f5)
SET_SHADOW(f8)
    /* clang-format on */

    /* ---- Globals ---- */

    struct global {
  uintptr_t start;
  size_t size, size_with_redzone;
  const void *unused[5];
};

/* Each unit of the program registers an array of its own. */
static struct unit {
  const struct global *globals;
  size_t count;
  const struct unit *next;
} const *units;

void __asan_register_globals(const struct global *array, size_t count) {
  struct unit *unit = muzz_allocate(sizeof *unit);
  *unit = (struct unit){array, count, units};
  units = unit;
  for (const struct global *global = array; global < array + count; global++) {
    uintptr_t end = global->start + global->size;
    muzz_poison(end, global->start + global->size_with_redzone, MUZZ_POISON_GLOBAL);
    muzz_unpoison(end - end % MUZZ_GRANULE, end % MUZZ_GRANULE);
  }
}

/* A redzone lies between two globals, and the nearer one is the likelier to be meant. */
struct muzz_object muzz_find_global(uintptr_t address) {
  struct muzz_object best = {0};
  size_t least = SIZE_MAX;
  for (const struct unit *unit = units; unit; unit = unit->next)
    for (const struct global *global = unit->globals; global < unit->globals + unit->count;
         global++) {
      if (address - global->start < global->size)
        return (struct muzz_object){global->start, global->size};
      size_t distance = address < global->start ? 2 * (global->start - address)
                                                : address - global->start - global->size;
      if (distance >= least) continue;
      least = distance;
      best = (struct muzz_object){global->start, global->size};
    }
  return best;
}

/* ---- The program's annotations ---- */

bool *muzz_annotated;

/* The reset does not cover the shadow of what a run maps, so an earlier run's may still be there.
 */
void muzz_forget_poison(uintptr_t start, size_t size) {
  if (!*muzz_annotated) return;
  uintptr_t end = start + size, span = MUZZ_PAGE * MUZZ_GRANULE;
  uintptr_t first = MUZZ_ROUND_UP(start, span), last = end & ~(span - 1);
  if (first >= last) return muzz_poison(start, end, 0);
  muzz_poison(start, first, 0);
  muzz_syscall(SYS_madvise, muzz_shadow(first), (last - first) / MUZZ_GRANULE, MADV_DONTNEED);
  muzz_poison(last, end, 0);
}

static size_t usable_bytes(const uint8_t *shadow) {
  return !*shadow ? MUZZ_GRANULE : *shadow < MUZZ_GRANULE ? *shadow : 0;
}

/* Shadow can only say that a granule's first bytes are usable, so this may poison less. */
static void poison_region(uintptr_t start, uintptr_t end, uint8_t poison) {
  if (start >= end) return;
  *muzz_annotated = true;
  if (usable_bytes(muzz_shadow(end)) > end % MUZZ_GRANULE)
    end -= end % MUZZ_GRANULE;
  else
    end = MUZZ_ROUND_UP(end, MUZZ_GRANULE);
  if (start >= end) return;
  uint8_t *first = muzz_shadow(start);
  if (start % MUZZ_GRANULE && usable_bytes(first) > start % MUZZ_GRANULE)
    *first = start % MUZZ_GRANULE;
  muzz_poison(MUZZ_ROUND_UP(start, MUZZ_GRANULE), end, poison);
}

void __asan_poison_memory_region(uintptr_t start, size_t size) {
  poison_region(start, start + size, MUZZ_POISON_ANNOTATED);
}

/* For the same reason, this may unpoison more. */
void __asan_unpoison_memory_region(uintptr_t start, size_t size) {
  if (!size) return;
  uintptr_t end = start + size;
  muzz_poison(start, end, 0);
  if (usable_bytes(muzz_shadow(end)) < end % MUZZ_GRANULE) *muzz_shadow(end) = end % MUZZ_GRANULE;
}

int __asan_address_is_poisoned(uintptr_t address) { return muzz_first_poisoned(address, 1) != 0; }

uintptr_t __asan_region_is_poisoned(uintptr_t start, size_t size) {
  return muzz_first_poisoned(start, size);
}

/* A container's elements now end at `used` and no longer at `was_used`, within its capacity. */
void __sanitizer_annotate_contiguous_container(uintptr_t start, uintptr_t end, uintptr_t was_used,
                                               uintptr_t used) {
  if (used > was_used) return __asan_unpoison_memory_region(was_used, used - was_used);
  poison_region(used, was_used, MUZZ_POISON_CONTAINER);
}

#define UNALIGNED(bits)                                                                            \
  uint##bits##_t __sanitizer_unaligned_load##bits(const void *address) {                           \
    uint##bits##_t value;                                                                          \
    muzz_check_range(address, sizeof value, false);                                                \
    __builtin_memcpy(&value, address, sizeof value);                                               \
    return value;                                                                                  \
  }                                                                                                \
  void __sanitizer_unaligned_store##bits(void *address, uint##bits##_t value) {                    \
    muzz_check_range(address, sizeof value, true);                                                 \
    __builtin_memcpy(address, &value, sizeof value);                                               \
  }
UNALIGNED(16)
UNALIGNED(32)
UNALIGNED(64)

/* The front end calls this where the user builds with -fsanitize=address. */
size_t __asan_load_cxx_array_cookie(const size_t *cookie) { return *cookie; }
#endif
