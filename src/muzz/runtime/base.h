/* What every part of the runtime uses: the shared block, raw system calls, and the run in hand.
 *
 * Ordinary variables of the runtime are part of the snapshot: each run finds them as they were
 * when the program had started up. Only memory from muzz_lasting() outlives a run. */
#pragma once
#include "arch/arch.h"
#include "hooks.h"
#include "protocol.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#if defined(MUZZ_ASAN) || defined(MUZZ_TSAN)
#define MUZZ_SANITIZED 1
#endif

#define MUZZ_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MUZZ_ROUND_UP(value, unit) (((value) + (unit) - 1) & ~((uintptr_t)(unit) - 1))
#define muzz_likely(condition) __builtin_expect(!!(condition), 1)
#define muzz_unlikely(condition) __builtin_expect(!!(condition), 0)

#pragma GCC visibility push(hidden)

extern struct muzz_shared *muzz_shared;
/* During start-up, a calm run with no flags, and a result that nobody reads. */
extern struct muzz_run *muzz_run;
extern struct muzz_result *muzz_result;
/* Differs from run to run, so what is tagged with it needs no clearing. 0 outside a run. */
extern uint32_t muzz_epoch;
/* Our scheduler is in charge. When false, each replaced function hands its call to the real one. */
extern bool muzz_scheduling;
/* The program is still starting up: no run has begun. */
extern bool muzz_starting;

#define MUZZ_SYSCALL_(number, a, b, c, d, e, f, ...)                                               \
  muzz_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define muzz_syscall(...) MUZZ_SYSCALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
/* Takes a path, flags and perhaps a mode. Use only calls that every architecture has. */
#define muzz_open(...) muzz_syscall(SYS_openat, AT_FDCWD, __VA_ARGS__)

/* The function that ours replaced: the sanitizer's interceptor if there is one, else libc's. */
void *muzz_replaced(const char *name);
#define REAL(name)                                                                                 \
  ({                                                                                               \
    static __typeof__(name) *real_;                                                                \
    if (muzz_unlikely(!real_)) real_ = (__typeof__(name) *)muzz_replaced(#name);                   \
    real_;                                                                                         \
  })

/* Zeroed memory that the reset leaves alone and a new worker finds as start-up left it. Untouched
 * pages are free. Call it during start-up only. */
void *muzz_lasting(size_t size);
/* Zeroed memory for the rest of this run. */
void *muzz_allocate(size_t size);

static inline uint64_t muzz_mix(uint64_t hash, uint64_t value) {
  __uint128_t product = (__uint128_t)((hash + 1) * 0x2d358dccaa6c78a5 ^ value) * 0x9e3779b97f4a7c15;
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Ends the run. `message` may be null; `code` is the exit status or the signal. */
_Noreturn void muzz_end_run(enum muzz_outcome outcome, int code, const char *message);
/* Ends the run for a fatal signal. `pc` is 0 for a signal that the target raised itself. */
_Noreturn void muzz_crash(int signal, uintptr_t address, uintptr_t pc, const char *cause);
/* Abandons the run, to be made again from its beginning. */
_Noreturn void muzz_repeat_run(void);
/* This run changed something that cannot be undone: the next one gets a new process. */
void muzz_taint(void);
/* Page faults make the reset look for newly written pages. It need not for those in new mappings.
 */
long muzz_count_faults(void);
void muzz_excuse_faults(long count);
/* Start-up made something that runs must not share, so each run has to repeat start-up. */
void muzz_fork_early(void);

/* Comes before anything that can differ from one run to the next, or that writes a file. */
extern bool muzz_in_prologue;
void muzz_leave_prologue(void);
static inline void muzz_end_prologue(void) {
  if (muzz_unlikely(muzz_in_prologue)) muzz_leave_prologue();
}

/* Comes before anything that the plan decides, or that a second snapshot would not cover. */
extern bool muzz_in_opening;
void muzz_leave_opening(void);
static inline void muzz_end_opening(void) {
  muzz_end_prologue();
  if (muzz_unlikely(muzz_in_opening)) muzz_leave_opening();
}

/* In place of the harness, for a MUTATE or CROSS run. */
void muzz_custom_mutate(struct muzz_run *run);
void muzz_load_mutator(void);
/* In the paper's variants, at the beginning of each run. */
void muzz_paper_begin(void);

#pragma GCC visibility pop
