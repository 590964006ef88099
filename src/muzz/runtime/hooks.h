/* The contract between instrumented code and the runtime.
 *
 * Sites are numbered from 1 in the module that all variants derive from, so a site means the same
 * place in each. A hook is called just before the operation that it announces. Python reads the
 * enums from this file. */
#pragma once
#include <stdint.h>

/* Emitted with each variant. The three mutable arrays are page-aligned, zero-initialised and
 * padded to whole pages, because the reset between runs leaves them alone. */
struct muzz_program {
  uint32_t sites;             /* one more than the highest site */
  uint32_t functions;         /* 0 in a variant without coverage */
  uint32_t edges;             /* equals first_edge[functions] */
  uint32_t harness;           /* run LLVMFuzzerTestOneInput, not main */
  uint32_t driver;            /* main names the harness, by calling LLVMFuzzerRunDriver */
  uint32_t watches_ends;      /* it makes calls that can tell whether a thread has ended yet */
  uint8_t *levels;            /* [sites]: not 0 where a guarded site is a scheduling point */
  uint8_t *entered;           /* [functions]: set to 1 on entry, so a scan skips the rest */
  uint32_t *counters;         /* [edges]: incremented inline */
  const uint32_t *first_edge; /* [functions + 1]: a function's counters are contiguous */
  /* The file name of each prebuilt library by its state, and then null. That of archives is "". */
  const char *const *libraries;
};
extern const struct muzz_program __muzz_program;

/* Stored before each indirect call and each call that may leave instrumented code for something
 * that can block, synchronise, allocate, free, enter the kernel or end the program. */
extern uint32_t __muzz_site;

extern __attribute__((visibility("hidden"))) uint8_t __muzz_levels[];
/* 0 unless threads could race, so that every access has to be checked. Then it is odd, and changes
 * whenever the current thread does, or releases something. No cell ever has MUZZ_SUSPENDED. */
extern uint32_t __muzz_watching;
#define MUZZ_SUSPENDED 1U
/* Two tables with a word for each 8 bytes of memory. If its upper half is __muzz_watching, the
 * current thread may read, or write, with no further check for races. Addresses that are a multiple
 * of MUZZ_CELLS_BYTES apart share their words. The runtime has more after each table, and they are
 * staggered, as AMD's caches take addresses that differ only in high bits for one. */
#define MUZZ_CELLS_BYTES (1UL << 44)
#define MUZZ_CELLS(writes)                                                                         \
  (0x250000001000UL + (uintptr_t)(writes) * (MUZZ_CELLS_BYTES / 16 * 17 + 0x85800))
/* These make an address an offset into a table, for an access that is aligned to 1, 2, 4 or 8
 * bytes. If it is not so aligned, the offset misses the word. They are 0 while nothing is watched,
 * which keeps the tables out of the caches. */
extern uintptr_t __muzz_cell_masks[4];
/* The most cells that one inline test reads. */
#define MUZZ_CELLS_OF_A_TEST 5

/* Guarded by levels[site], and for accesses by __muzz_watching too. The convention keeps the
 * unguarded path free of spills. */
#define MUZZ_GUARDED __attribute__((preserve_most))
MUZZ_GUARDED void __muzz_read(uint32_t site, const void *address, uint64_t size);
MUZZ_GUARDED void __muzz_write(uint32_t site, const void *address, uint64_t size);
/* In the fast variant, a short access has one inline test for both races and memory errors, and
 * calls one of these if that fails. `access` is the site plus the fields times MUZZ_ACCESS_UNIT. */
enum muzz_access_fields {
  MUZZ_ACCESS_SIZE = 63,
  MUZZ_ACCESS_WRITES = 64,
  MUZZ_ACCESS_MEMORY = 128,  /* it may be a memory error */
  MUZZ_ACCESS_RACE = 256,    /* it may race, and so has a site */
  MUZZ_ACCESS_ALIGNED = 512, /* the compiler takes it to lie within 8 aligned bytes */
  MUZZ_ACCESS_UNIT = 4194304,
};
MUZZ_GUARDED void __muzz_load(uint32_t access, uintptr_t address);
MUZZ_GUARDED void __muzz_store(uint32_t access, uintptr_t address);
/* Before free, realloc and operator delete. `site` is the call's own site. */
MUZZ_GUARDED void __muzz_free(uint32_t site, const void *address);

/* Always called. A read-modify-write or a compare-exchange both reads and writes. */
enum muzz_atomic_flags {
  MUZZ_ATOMIC_READS = 1,
  MUZZ_ATOMIC_WRITES = 2,
  MUZZ_ATOMIC_ACQUIRES = 4,
  MUZZ_ATOMIC_RELEASES = 8,
  MUZZ_ATOMIC_COMPARES = 16, /* it may fail, and __muzz_compared will say what it did */
  MUZZ_ATOMIC_BLIND = 32,    /* nothing uses the value that it reads */
  MUZZ_ATOMIC_SEQUENTIAL = 64,
  MUZZ_ATOMIC_FULL_FENCE = 76, /* the three orders together */
  /* A compare-exchange that fails has only read, with these orders. */
  MUZZ_ATOMIC_FAILURE_ACQUIRES = 128,
  MUZZ_ATOMIC_FAILURE_SEQUENTIAL = 256,
  MUZZ_ATOMIC_MAY_FAIL = 512,  /* a weak compare-exchange */
  MUZZ_ATOMIC_ASSEMBLY = 1024, /* a load or a store in inline assembly */
  MUZZ_ATOMIC_OPAQUE = 2048,   /* it cannot be sent to another address */
  MUZZ_ATOMIC_FENCE_BEFORE = 4096,
  MUZZ_ATOMIC_FENCE_AFTER = 8192,
};
/* Returns the address that the operation is to work on. `expected` is a compare-exchange's. */
const void *__muzz_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags,
                          uint64_t expected);
/* After a compare-exchange. Returns whether the program is to take it for a success. */
uint32_t __muzz_compared(uint32_t swapped);
/* After any other that writes. */
void __muzz_written(void);
/* Before a volatile access, guarded by __muzz_has_history. */
extern uint8_t __muzz_has_history;
MUZZ_GUARDED void __muzz_volatile(const void *address, uint32_t size, uint32_t flags);
void __muzz_fence(uint32_t site, uint32_t flags);
/* The processor's spin-wait hint. */
void __muzz_pause(uint32_t site);

/* During a call that works on its caller's strings or buffers, the site of those accesses. */
extern uint32_t __muzz_range_site;

/* Set where the thread passes into a library that may synchronise unseen, by a call or at either
 * end of a callback. The runtime clears it, and keeps a copy of this and the above for each thread.
 */
extern uint8_t __muzz_unseen;
/* The same for weak memory, which clears it at other times than the race detector does. */
extern uint8_t __muzz_crossed;
/* The linker puts the runtime and the instrumented code between these, and archives after them. */
extern const char __muzz_text_start[];
void __muzz_code_end(void);
static inline __attribute__((always_inline)) uint8_t muzz_is_unseen(const void *code) {
  return (uintptr_t)code - (uintptr_t)__muzz_text_start >=
         (uintptr_t)__muzz_code_end - (uintptr_t)__muzz_text_start;
}

/* Before a call that may touch hidden state, and after one whose result points into it. The states
 * are numbered by instrument/marking/hidden_state.py: first the prebuilt libraries, then libc's
 * groups. */
enum muzz_states { MUZZ_STATES_LIBRARIES = 32 };
void __muzz_call(uint32_t site, uint32_t state);
void __muzz_result(uint32_t site, uint32_t state);
/* Before a call through a pointer to unseen code, whose site is in __muzz_site. */
void __muzz_call_through(const void *code);
/* At either end of a function that was called from this unseen code. */
void __muzz_called_back(const void *code);

/* Before a call that takes some of these locks of libc's, they are added to __muzz_libc_locks. If
 * any thread is in a signal handler, __muzz_reenter is called first. */
enum muzz_libc_lock {
  MUZZ_LIBC_LOCK_HEAP = 1,
  MUZZ_LIBC_LOCK_TIME_ZONE = 2,
  MUZZ_LIBC_LOCK_RANDOM = 4,
  MUZZ_LIBC_LOCK_ENVIRONMENT = 8,
};
extern uint32_t __muzz_libc_locks, __muzz_handlers;
MUZZ_GUARDED void __muzz_reenter(uint32_t site, uint32_t locks);

/* Each turn of a loop subtracts its number of instructions, and calls the hook if that leaves less
 * than 0. The hook is an ordinary call, so the loop's whole state is then on the stack or in
 * registers that survive calls. */
extern int64_t __muzz_fuel;
void __muzz_tick(uint32_t site);

/* Comparison tracing, in the `compare` variant only, guarded by __muzz_comparing. `id` tells one
 * comparison in the program from another; `width` is in bytes; a switch reports each case. */
extern uint8_t __muzz_comparing;
void __muzz_compare(uint32_t id, uint64_t left, uint64_t right, uint32_t width);
/* For memcmp, strcmp and kin. Strings end at a NUL or after `limit` bytes. */
void __muzz_compare_bytes(uint32_t id, const void *left, const void *right, uint64_t limit,
                          uint32_t strings);

/* In place of the intrinsics for rdtsc and rdtscp, and for rdrand and rdseed. `extra` is the
 * processor's number, or whether the draw succeeded. Within inline assembly, calls of __muzz_cpuid,
 * __muzz_rdtsc and __muzz_rdtscp replace those instructions and use the same registers. */
struct muzz_reading {
  uint64_t value;
  uint32_t extra;
};
struct muzz_reading __muzz_ticks(void);
struct muzz_reading __muzz_random(void);

/* In the paper's variants, before each call that locks, unlocks or joins. */
enum muzz_context_class {
  MUZZ_CONTEXT_LOCK,
  MUZZ_CONTEXT_UNLOCK,
  MUZZ_CONTEXT_JOIN,
  MUZZ_CONTEXT_CLASSES,
};
void __muzz_context(uint32_t class);

/* In the fast variant of C++: just after an allocation, and just before a free or a delete. `size`
 * is what a sized delete is given, or 0. */
enum muzz_family { MUZZ_FAMILY_UNKNOWN, MUZZ_FAMILY_MALLOC, MUZZ_FAMILY_NEW, MUZZ_FAMILY_ARRAY };
void __muzz_allocated(const void *pointer, uint32_t family);
void __muzz_releasing(const void *pointer, uint32_t family, uint64_t size);
