/* One run's beginning and end. */
#include "atomics/atomics.h"
#include "choices/choices.h"
#include "core.h"
#include "cost.h"
#include "detect/exits.h"
#include "detect/memory/shadow.h"
#include "detect/races/races.h"
#include "explore/explore.h"
#include "os/os.h"
#include "os/processes/deaths.h"
#include "reset/opening.h"
#include "strategies/strategy.h"

#include <sys/prctl.h>

/* What a run costs before it does anything, and what each thread adds, in about nanoseconds. */
enum { RUN_COST = 1000, THREAD_COST = 200 };
/* Unless a stack begins at a fault, up to OWN_FRAMES of the runtime lie above the target's. */
enum { SIGNATURE_FRAMES = 6, OWN_FRAMES = 8 };

extern const char __executable_start[], __etext[];

static struct muzz_run startup_run;
static struct muzz_result startup_result;
struct muzz_run *muzz_run = &startup_run;
struct muzz_result *muzz_result = &startup_result;
uint32_t muzz_flags, muzz_epoch, __muzz_site;

static struct {
  uint32_t levels_version;
  uint8_t lowest_level;
} *lasting;
static long ending_thread;

__attribute__((noinline)) void muzz_on_failure(void) { __asm__ volatile(""); }

#ifdef MUZZ_ASAN
void __sanitizer_set_death_callback(void (*callback)(void));
static bool asan_has_reported;

void __asan_on_error(void) { asan_has_reported = true; }

static void on_asan_death(void) {
  if (asan_has_reported) muzz_end_run(MUZZ_OUTCOME_MEMORY, 0, NULL);
}
#endif

void muzz_prepare_runs(void) {
  /* One huge page would count as 512 dirty ones. */
  muzz_syscall(SYS_prctl, PR_SET_THP_DISABLE, 1, 0, 0, 0);
  lasting = muzz_lasting(sizeof *lasting);
  /* Looking up libc's functions can call the program's own malloc, which reads the cells. */
  muzz_prepare_races();
  muzz_prepare_memory_checks();
  muzz_prepare_feedback();
  muzz_prepare_atomics();
  muzz_prepare_processor();
  muzz_begin_waiting();
#ifdef MUZZ_ASAN
  __sanitizer_set_death_callback(on_asan_death);
#endif
}

static void set_levels(uint8_t lowest) {
  uint32_t version = muzz_shared->control.levels_version;
  if (lasting->levels_version == version && lasting->lowest_level == lowest) return;
  lasting->levels_version = version;
  lasting->lowest_level = lowest;
  uint8_t *restrict levels = __muzz_program.levels;
  const uint8_t *restrict wanted = muzz_shared->levels;
  for (uint32_t site = 0, sites = __muzz_program.sites; site < sites; site++)
    levels[site] = wanted[site] > lowest ? wanted[site] : lowest;
}

/* Nothing is known about sharing during start-up, and a spin loop there must still end. */
void muzz_watch_everything(void) { set_levels(MUZZ_LEVEL_POINT); }

static void take_up(uint32_t index) {
  muzz_run = &muzz_shared->runs[index];
  muzz_result = &muzz_shared->results[index];
  /* A batch is larger than the caches, and to wait for memory would be felt in a small run. */
  for (size_t at = 0; at < sizeof *muzz_run; at += 64)
    __builtin_prefetch((char *)&muzz_run[2] + at);
  __builtin_prefetch(&muzz_result[2], 1);
  muzz_epoch = ++muzz_shared->seen.run;
}

void muzz_resume_run(uint32_t index) {
  take_up(index);
  muzz_resume_opening();
  if (muzz_flags & MUZZ_RUN_EXPLORE) muzz_begin_exploring();
}

void muzz_begin_run(uint32_t index) {
  take_up(index);
  *muzz_result = (struct muzz_result){.news = muzz_shared->control.repeat ? muzz_result->news : 0};
  muzz_flags = muzz_run->flags | (muzz_run->plan.script_count ? MUZZ_RUN_FOLLOW : 0);
#ifndef MUZZ_FAST
  muzz_flags &= ~MUZZ_RUN_CHECK;
#endif
  if (!muzz_scheduling) muzz_flags &= ~MUZZ_RUN_CHECK;
  if (muzz_scheduling)
    set_levels(muzz_flags & MUZZ_RUN_ALL_POINTS ? MUZZ_LEVEL_POINT : MUZZ_LEVEL_OFF);
  __muzz_comparing = (muzz_flags & MUZZ_RUN_COMPARE) != 0;
  __muzz_site = 0;
  muzz_steps = muzz_prologue_steps = muzz_choices = 0;
  muzz_order = 0;
  if (muzz_flags & MUZZ_RUN_CHECK) muzz_begin_races();
  if (muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_FOLLOW | MUZZ_RUN_TRACE)) muzz_begin_record();
  muzz_begin_machine();
  muzz_begin_faults();
  muzz_begin_waiting();
  muzz_forget_long_run();
  if (muzz_flags & MUZZ_RUN_EXPLORE) muzz_begin_exploring();
#ifdef MUZZ_PLAIN
  muzz_paper_begin();
#endif
  muzz_os_begin_run(muzz_shared->inputs + muzz_run->input_offset, muzz_run->input_size);
  muzz_begin_memory_checks();
  muzz_begin_cost();
  muzz_begin_opening();
  muzz_os_trap(muzz_scheduling);
}

/* The same whichever threads wait, in whatever number. */
static uint64_t waits_signature(void) {
  uint64_t signature = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    uint64_t hash = muzz_mix(muzz_live[i]->site, muzz_live[i]->depth);
    signature |= 1UL << (hash & 63) | 1UL << (hash >> 6 & 63);
  }
  return signature;
}

static uint64_t stack_signature(const struct muzz_stack *stack) {
  uint64_t signature = 0;
  uint32_t most = SIGNATURE_FRAMES + (stack->exact ? 0 : OWN_FRAMES);
  for (uint32_t i = 0, used = 0; i < stack->depth && used < most; i++) {
    uintptr_t frame = stack->frames[i];
    if (frame < (uintptr_t)__executable_start || frame >= (uintptr_t)__etext) continue;
    signature = muzz_mix(signature, frame);
    used++;
  }
  return signature;
}

static void describe_failure(uintptr_t pc, const struct muzz_death *death) {
  enum muzz_outcome outcome = muzz_result->outcome;
  bool stuck = outcome == MUZZ_OUTCOME_DEADLOCK || outcome == MUZZ_OUTCOME_LIVELOCK;
  bool scheduled = muzz_scheduling;
  muzz_on_failure();
  muzz_scheduling = false; /* the unwinder takes locks of its own */
  struct muzz_stack stack = {0};
  if (death)
    stack = death->stack;
  else if (!stuck || muzz_flags & MUZZ_RUN_RECORD)
    muzz_capture_stack(&stack, pc);
  /* Where an endless loop is interrupted is chance, but its latest call is less so. */
  uint64_t signature = outcome == MUZZ_OUTCOME_TIMEOUT
                           ? muzz_mix(__muzz_site, (uintptr_t)muzz_current->routine)
                       : stuck ? waits_signature()
                               : stack_signature(&stack);
  /* Where a run passes the memory limit is chance too. */
  muzz_result->signature = muzz_mix(outcome == MUZZ_OUTCOME_OUT_OF_MEMORY ? 0 : signature, outcome);
  muzz_note_failure(muzz_result->signature);
  /* A failure of a kind not seen before may have damaged what the reset does not cover. */
  bool may_damage =
      outcome > MUZZ_OUTCOME_LIVELOCK || (!stuck && muzz_result->news & MUZZ_NEWS_FAILURE);
  if (may_damage && outcome != MUZZ_OUTCOME_TOO_COSTLY) muzz_taint();
  if (!(muzz_flags & MUZZ_RUN_RECORD)) return;
  if (!scheduled) muzz_live_count = 1;
  muzz_record_survivors(&stack);
}

static void keep_message(const char *message) {
  char *kept = muzz_shared->control.message;
  size_t length = 0;
  for (; message && message[length] && length + 1 < sizeof muzz_shared->control.message; length++)
    kept[length] = message[length];
  kept[length] = 0;
}

/* Under the kernel's scheduler several threads may get here. The first ends the run. */
static void claim_ending(void) {
  long self = muzz_on_fibers ? 1 : muzz_syscall(SYS_gettid);
  long first = 0;
  if (__atomic_compare_exchange_n(&ending_thread, &first, self, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_ACQUIRE))
    return;
  while (first != self && muzz_shared->setup.threading == MUZZ_THREADING_KERNEL)
    muzz_syscall(SYS_ppoll);
  /* Describing the failure failed too. Its outcome stands. */
  muzz_taint();
  muzz_leave_run();
}

static __attribute__((noinline)) _Noreturn void end_child(enum muzz_outcome outcome, int code,
                                                          const char *message, uintptr_t pc) {
  const struct muzz_record *record = &muzz_shared->record;
  struct muzz_death death = {outcome, code, .address = record->address,
                             .memory_error = record->memory_error};
  muzz_capture_stack(&death.stack, pc);
  death.signature = muzz_mix(stack_signature(&death.stack), outcome);
  muzz_die_as_child(&death, message);
}

static _Noreturn void end_run(enum muzz_outcome outcome, int code, const char *message,
                              uintptr_t pc) {
  if (muzz_unlikely(muzz_os_forked)) end_child(outcome, code, message, pc);
  muzz_os_trap(false);
  /* This comes first, as a child may pass a limit meanwhile, which ends the run anew. */
  const struct muzz_death *death = muzz_review_children(outcome, code);
  claim_ending();
  if (death) outcome = death->outcome, code = death->code, message = death->message;
  bool again = muzz_end_memory_checks(outcome, code);
  again |= muzz_is_in_doubt() || (outcome >= MUZZ_OUTCOME_CRASH && muzz_os_files_in_memory());
  if (again && outcome <= MUZZ_OUTCOME_LIVELOCK) {
    if (outcome == MUZZ_OUTCOME_CRASH && muzz_os_files_in_memory()) muzz_taint();
    muzz_shared->control.repeat = MUZZ_REPEAT_ASKED;
    outcome = MUZZ_OUTCOME_REJECTED;
  }
  muzz_result->outcome = outcome;
  muzz_result->code = code;
  muzz_result->threads = muzz_thread_count - 1;
  muzz_result->steps = muzz_steps;
  muzz_result->choices = muzz_choices;
  muzz_result->order = muzz_order;
  muzz_result->cost = muzz_cost_so_far() + RUN_COST + (uint64_t)muzz_thread_count * THREAD_COST;
  if (muzz_flags & MUZZ_RUN_RECORD) muzz_shared->record.stall = muzz_stall;
  if (outcome > MUZZ_OUTCOME_REJECTED && outcome != MUZZ_OUTCOME_OUT_OF_MEMORY)
    keep_message(message);
  if (muzz_starting) muzz_leave_run();
  if (muzz_flags & MUZZ_RUN_EXPLORE) muzz_end_exploring();
  bool describes = outcome > MUZZ_OUTCOME_REJECTED || muzz_flags & MUZZ_RUN_SURVIVORS;
  if (describes && outcome != MUZZ_OUTCOME_RESTART) describe_failure(pc, death);
  muzz_judge_ending(stack_signature);
  if (muzz_flags & MUZZ_RUN_CHECK) muzz_end_races();
  muzz_collect_coverage(outcome == MUZZ_OUTCOME_OK && !(muzz_flags & MUZZ_RUN_QUIET));
  muzz_os_end_run();
  if (muzz_unlikely(muzz_result->opening)) muzz_account_for_opening();
  muzz_leave_run();
}

_Noreturn void muzz_end_run(enum muzz_outcome outcome, int code, const char *message) {
  end_run(outcome, code, message, 0);
}

_Noreturn void muzz_repeat_run(void) {
  muzz_shared->control.repeat = MUZZ_REPEAT_ASKED;
  end_run(MUZZ_OUTCOME_REJECTED, 0, NULL, 0);
}

_Noreturn void muzz_crash(int signal, uintptr_t address, uintptr_t pc, const char *cause) {
  muzz_abandon_unwinding();
  if (!ending_thread) muzz_shared->record.address = address;
  end_run(MUZZ_OUTCOME_CRASH, signal, cause, pc);
}
