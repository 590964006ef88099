/* Takes out of the code the guards of sites that are off, which cost a hot loop a tenth of its
 * time.
 *
 * A guard is `cmpb $0, levels+SITE(%rip); jne hook`. It becomes one long no-op once enough runs
 * have gone by with the levels unchanged, and is put back when they change. */
#include "core.h"

#include <string.h>
#include <sys/mman.h>

#ifdef MUZZ_FAST
enum { COMPARE_BYTES = 7, SHORT_BYTES = 9, LONG_BYTES = 13 };
/* Patching waits until runs have done as much work as it costs. These estimate that cost, in
 * nanoseconds: to search the code, to rewrite one guard, and to change the code's protection. */
enum { FIRST_WORK_A_BYTE = 16, WORK_A_GUARD = 64, WORK_A_CHANGE = 500000 };
/* A run that costs less than this has no hot loop to speed up. */
enum { SHORTEST_RUN = 5000 };

struct guard {
  uint8_t *code;
  uint32_t site;
  uint8_t size;
  uint8_t original[LONG_BYTES];
};

extern uint8_t __etext[], _init[];

static struct {
  struct guard *guards;
  size_t count;
  uint64_t work;
  bool searched, removed;
} *state;

static size_t code_bytes(void) { return __etext - _init; }

void muzz_prepare_guards(void) {
  state = muzz_lasting(sizeof *state);
  state->guards = muzz_lasting(code_bytes() / SHORT_BYTES * sizeof(struct guard));
}

static void find_guards(void) {
  state->searched = true;
  const uint8_t *end = __etext - LONG_BYTES;
  for (uint8_t *code = _init; (code = memmem(code, end - code, "\x80\x3d", 2)); code++) {
    int32_t distance;
    memcpy(&distance, code + 2, sizeof distance);
    const uint8_t *jump = code + COMPARE_BYTES;
    uintptr_t site = (uintptr_t)jump + distance - (uintptr_t)__muzz_program.levels;
    uint8_t size = jump[0] == 0x75                      ? SHORT_BYTES
                   : jump[0] == 0x0f && jump[1] == 0x85 ? LONG_BYTES
                                                        : 0;
    if (site >= __muzz_program.sites || jump[-1] || !size) continue;
    struct guard *guard = &state->guards[state->count++];
    *guard = (struct guard){code, site, size, {0}};
    memcpy(guard->original, code, size);
  }
}

static bool allow_writing(bool allowed) {
  uintptr_t start = (uintptr_t)_init & ~(MUZZ_PAGE - 1);
  return !muzz_syscall(SYS_mprotect, start, (uintptr_t)__etext - start,
                       PROT_READ | PROT_EXEC | (allowed ? PROT_WRITE : 0));
}

static void rewrite(bool removing) {
  /* Each is a no-op from where the jump stood too, in case other code leads there. */
  static const uint8_t short_one[] = "\x66\x66\x66\x66\x66\x66\x66\x66\x90",
                       long_one[] = "\x66\x66\x66\x66\x66\x66\x66\x66\x0f\x1f\x44\0";
  if (!allow_writing(true)) return;
  state->removed = removing;
  for (const struct guard *guard = state->guards; guard < state->guards + state->count; guard++) {
    bool off = removing && !__muzz_program.levels[guard->site];
    if (guard->size == LONG_BYTES)
      __builtin_memcpy(guard->code, off ? long_one : guard->original, LONG_BYTES);
    else
      __builtin_memcpy(guard->code, off ? short_one : guard->original, SHORT_BYTES);
  }
  allow_writing(false);
}

void muzz_restore_guards(void) {
  state->work = 0;
  if (state->removed) rewrite(false);
}

void muzz_consider_guards(void) {
  if (state->removed || muzz_result->cost < SHORTEST_RUN ||
      muzz_flags & (MUZZ_RUN_CHECK | MUZZ_RUN_ALL_POINTS | MUZZ_RUN_RECORD))
    return;
  state->work += muzz_result->cost;
  uint64_t price = state->searched ? state->count * WORK_A_GUARD : code_bytes() * FIRST_WORK_A_BYTE;
  if (state->work < price + WORK_A_CHANGE) return;
  state->work = 0;
  if (!state->searched) find_guards();
  rewrite(true);
}
#else
void muzz_prepare_guards(void) {}
void muzz_restore_guards(void) {}
void muzz_consider_guards(void) {}
#endif
