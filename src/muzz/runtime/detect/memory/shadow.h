/* Memory errors, in every run of the fast variant.
 *
 * LLVM's AddressSanitizer pass instruments the program, and this folder stands in for
 * AddressSanitizer's runtime, which could not be reset in place. One byte of shadow describes a
 * granule of 8 bytes: 0 if all may be used, 1 to 7 if only that many may, or else a poison. */
#pragma once
#include "core.h"

#pragma GCC visibility push(hidden)

#ifdef MUZZ_FAST
#define MUZZ_GRANULE 8UL

/* Instrumented code writes the values for stacks itself, so those are LLVM's. */
enum muzz_poison {
  MUZZ_POISON_ALLOCA_LEFT = 0xca,
  MUZZ_POISON_ALLOCA_RIGHT = 0xcb,
  MUZZ_POISON_DEAD_THREAD = 0xe0,
  MUZZ_POISON_FRAME_LEFT = 0xf1,
  MUZZ_POISON_FRAME_MIDDLE = 0xf2,
  MUZZ_POISON_FRAME_RIGHT = 0xf3,
  MUZZ_POISON_RETURNED = 0xf5,
  MUZZ_POISON_ANNOTATED = 0xf7,
  MUZZ_POISON_OUT_OF_SCOPE = 0xf8,
  MUZZ_POISON_GLOBAL = 0xf9,
  MUZZ_POISON_HEAP_HEADER = 0xfa,
  MUZZ_POISON_HEAP_REDZONE = 0xfb,
  MUZZ_POISON_CONTAINER = 0xfc,
  MUZZ_POISON_FREED = 0xfd,
};

/* The block or variable that a bad address lies in or next to. */
struct muzz_object {
  uintptr_t start;
  size_t size;
};

/* shadow.c */
static inline uint8_t *muzz_shadow(uintptr_t address) {
  return (uint8_t *)(address / MUZZ_GRANULE + MUZZ_SHADOW_START);
}
void muzz_reserve_shadow(void);
/* Gives the granules from `start` up to `end` one value. */
void muzz_poison(uintptr_t start, uintptr_t end, uint8_t value);
/* Lets `size` bytes be used, from the beginning of a granule. */
void muzz_unpoison(uintptr_t start, size_t size);
/* The first byte of a range that may not be used, or 0. */
uintptr_t muzz_first_poisoned(uintptr_t start, size_t size);

/* strings.c: libc's own functions, which check nothing. */
void muzz_find_libc(void);
void muzz_unchecked_copy(void *to, const void *from, size_t size);
void muzz_unchecked_fill(void *to, uint8_t byte, size_t size);

/* errors.c */
/* False between runs, when the runtime itself copies poisoned memory. */
extern bool muzz_checking_memory;
/* Looks at `size` bytes of an access of `whole` bytes, and ends the run if it is an error. */
void muzz_examine_access(uintptr_t address, size_t size, size_t whole, bool writes);
/* Ends the run. `name` is AddressSanitizer's for the error. Returns only outside a run. */
void muzz_memory_error(const char *name, uintptr_t address, struct muzz_object object);

/* heap.c */
void muzz_begin_heap_checks(void);
/* What start-up and the prologue have freed is never reused, or each run would write to it all. */
void muzz_seal_quarantine(void);
/* The block that an address lies in or next to. Its start is 0 if there is none. */
struct muzz_object muzz_find_block(uintptr_t address);
/* The call that allocated the live block around `address`, or 0. Only recorded runs may ask. */
uint32_t muzz_allocation_site(const void *address);
/* Says which heap block or global an address lies in, if any. */
void muzz_describe_place(uintptr_t address, struct muzz_place *place);
void muzz_tell_history(struct muzz_memory_error *error);

/* stack.c */
void muzz_prepare_stack_checks(void);
/* Sets *function to the one that the variable belongs to. A start of 0 means stale poison. */
struct muzz_object muzz_find_variable(uintptr_t address, uint8_t poison, uintptr_t *function);

void muzz_each_fake_frame(void (*visit)(uintptr_t start, uintptr_t end));
/* Visits what has returned or is out of scope, of the frames that the current thread had in use at
 * its previous call of this. */
void muzz_each_dead_variable(void (*visit)(uintptr_t start, uintptr_t end));

/* interface.c */
/* Whether the program has poisoned memory itself, in this run or an earlier one. */
extern bool *muzz_annotated;
struct muzz_object muzz_find_global(uintptr_t address);

/* ---- For the rest of the runtime ---- */

/* For 1 to 64 bytes. One load covers all their shadow but the last byte. */
static inline bool muzz_is_surely_usable(uintptr_t address, size_t size) {
  uintptr_t last = address + size - 1;
  int8_t usable = (int8_t)*muzz_shadow(last);
  if (usable && (int8_t)(last % MUZZ_GRANULE) >= usable) return false;
  unsigned bits = (last / MUZZ_GRANULE - address / MUZZ_GRANULE) * 8;
  if (!bits) return true;
  uint64_t before;
  __builtin_memcpy(&before, muzz_shadow(address), sizeof before);
  return !(before << (64 - bits));
}

/* Ends the run if the target may not use these bytes. */
static inline void muzz_check_range(const void *start, size_t size, bool writes) {
  if (size &&
      muzz_unlikely(size > 8 * MUZZ_GRANULE || !muzz_is_surely_usable((uintptr_t)start, size)))
    muzz_examine_access((uintptr_t)start, size, size, writes);
}

/* Before any of the program's code has run. */
void muzz_prepare_memory_checks(void);
void muzz_begin_memory_checks(void);
/* Returns whether the run has to be made again, because its failure may come of the fake stack. */
bool muzz_end_memory_checks(enum muzz_outcome outcome, int code);
/* Ends the run if start-up made a memory error, which it could not report by itself. */
void muzz_report_early_error(void);
/* The program has ended well, and its thread's stack is in use from `stack_pointer` up. */
void muzz_find_lost_blocks(uintptr_t stack_pointer);
/* On each new thread, and on each that has run its last target code. */
void muzz_revive_stack(void);
void muzz_bury_stack(void);
/* The target has been given a new mapping. */
void muzz_forget_poison(uintptr_t start, size_t size);
/* A system call has returned `result`. Checks the memory that it read and wrote. */
void muzz_check_call(long number, const long *arguments, long result);
#else
static inline void muzz_prepare_memory_checks(void) {}
static inline void muzz_begin_memory_checks(void) {}
static inline bool muzz_end_memory_checks(enum muzz_outcome outcome, int code) { return false; }
static inline void muzz_seal_quarantine(void) {}
static inline void muzz_report_early_error(void) {}
static inline void muzz_find_lost_blocks(uintptr_t stack_pointer) {}
static inline void muzz_revive_stack(void) {}
static inline void muzz_bury_stack(void) {}
static inline void muzz_forget_poison(uintptr_t start, size_t size) {}
static inline void muzz_check_call(long number, const long *arguments, long result) {}
#endif

#pragma GCC visibility pop
