/* How the parts of the runtime's core call one another, by the file that defines each. */
#pragma once
#include "scheduler/scheduler.h"

#pragma GCC visibility push(hidden)

/* memory.c. The fast variant keeps these at fixed addresses, so that pointers compare the same
 * way in every process, with or without address randomisation. Their low bits differ, because some
 * processors' first-level cache tells lines apart by those alone. None is a multiple of
 * MUZZ_CELLS_BYTES away from another, or from the executable. */
#define MUZZ_ARENA_START 0x208000061000UL
#define MUZZ_ARENA_BYTES (4UL << 30)
#define MUZZ_STACKS_START 0x210000000000UL
#define MUZZ_FRAMES_START 0x22f0000b0000UL /* the fake stack: see detect/memory/stack.c */
#define MUZZ_FRAMES_BYTES (256UL << 20)
#define MUZZ_HEAP_START 0x230000000000UL
#define MUZZ_HEAP_BYTES (256UL << 30)
/* A run may have poisoned the heap up to this far above its top. */
#define MUZZ_HEAP_MARGIN 8192UL
#define MUZZ_ENVIRONMENT_START 0x1f0000000000UL
#define MUZZ_LASTING_START 0x2400000d3000UL
#define MUZZ_LASTING_BYTES (4UL << 30)
#define MUZZ_OWN_END 0x4d0000000000UL
/* Nothing at or above these has been handed out in this run. */
extern uintptr_t muzz_arena_top, muzz_stacks_top, muzz_frames_top, muzz_heap_top;
/* Maps memory that can be read and written. Returns -errno on failure. */
long muzz_map(uintptr_t address, size_t size, int flags, int file);
void *muzz_reserve(uintptr_t address, size_t size);
_Noreturn void muzz_fail(const char *message);

/* What libc allocates on our behalf must not move the target's blocks. */
extern bool muzz_allocating_for_us;

static inline size_t muzz_heap_bytes(void) {
  return muzz_heap_top ? muzz_heap_top - MUZZ_HEAP_START : 0;
}

/* prologue.c */
extern size_t muzz_prologue_heap; /* in bytes, where runs skip it */
void muzz_begin_prologue(void);

/* start.c */
_Noreturn void muzz_run_program(void);
_Noreturn void muzz_exit(int status);

/* server.c */
void muzz_fork_servers(void);
void muzz_fork_workers(void);
_Noreturn void muzz_work(void);
_Noreturn void muzz_leave_run(void);
_Noreturn void muzz_restart(void);
/* The same before the run has begun, with only the prologue repeated if that is `enough`. */
_Noreturn void muzz_start_again(bool enough);

/* run.c */
void muzz_prepare_runs(void);
void muzz_begin_run(uint32_t index);
void muzz_watch_everything(void);

/* snapshot.c */
/* Visits the private ones. */
void muzz_each_writable_mapping(void (*visit)(uintptr_t start, uintptr_t end, bool of_file));
void muzz_take_snapshot(void);
void muzz_adopt_snapshot(void);
/* False if a new worker would be faster. */
bool muzz_restore_snapshot(void);

/* context.c */
extern bool muzz_on_fibers;
void muzz_prepare_contexts(void);
void muzz_enter_worker(void);
void muzz_call_main(void);
/* Returns from muzz_call_main, which from then on returns from this. */
void muzz_pause_main(void);
bool muzz_main_is_paused(void);
_Noreturn void muzz_return_to_worker(void);
int muzz_open_context(struct muzz_thread *thread);
void muzz_detach_context(struct muzz_thread *thread);
void muzz_close_context(struct muzz_thread *thread);
void muzz_switch(struct muzz_thread *self, struct muzz_thread *next);
void muzz_switch_for_good(struct muzz_thread *self, struct muzz_thread *next);
void muzz_visit(struct muzz_thread *thread, void (*visitor)(void *), void *argument);
/* Calls routine(argument). If pthread_exit unwinds it, calls muzz_finish_thread instead. */
void *muzz_call_guarded(void *argument, void *(*routine)(void *));

/* scheduler.c */
extern uint32_t muzz_steps, muzz_choices;
/* The search skips the prologue and a replay does not, so only the steps after it may decide what a
 * schedule means. */
extern uint32_t muzz_prologue_steps;
static inline uint32_t muzz_steps_after_prologue(void) { return muzz_steps - muzz_prologue_steps; }
extern uint64_t muzz_order;
void muzz_add_thread(struct muzz_thread *thread);
void muzz_first_step(void);
void muzz_last_step(void);
void muzz_suspend_contenders(const void *lock, bool *any);

/* waiting.c */
extern int64_t muzz_next_deadline, muzz_stall;
extern uint32_t muzz_idleness;  /* timeouts and yields since the last progress */
extern uint32_t muzz_drain_end; /* the step at which muzz_stop_draining is due */
void muzz_begin_waiting(void);
void muzz_expire_deadlines(void);
struct muzz_thread *muzz_next_to_time_out(void);
bool muzz_time_out_early(struct muzz_thread *thread);
void muzz_pass_time(void);
void muzz_note_spin(void);
void muzz_drain(void);
void muzz_stop_draining(void);

/* record.c */
void muzz_begin_record(void);
void muzz_record_step(const struct muzz_thread *thread);
void muzz_record_release(const void *mutex);
void muzz_record_birth(const struct muzz_thread *thread, uint32_t parent, uint32_t ordinal);
void muzz_record_end(const struct muzz_thread *thread);
void muzz_record_fault(enum muzz_pair_kind kind, uint32_t detail, const struct muzz_thread *thread,
                       const void *object);
void muzz_record_survivors(const struct muzz_stack *failing);
void muzz_capture_stack(struct muzz_stack *stack, uintptr_t pc);
/* Captures any live thread's stack in the middle of a run. */
void muzz_capture_aside(struct muzz_thread *thread, struct muzz_stack *stack);
/* On a fault: does not return if it was muzz_capture_stack that caused it. */
void muzz_abandon_unwinding(void);

/* feedback.c */
void muzz_prepare_feedback(void);
void muzz_clear_coverage(void);
void muzz_collect_coverage(bool learn);
void muzz_note_step(struct muzz_thread *thread);
void muzz_note_pair(enum muzz_pair_kind kind, uint32_t first, uint32_t second);
/* Reports a pair of suspect sites again if it has a new caller, which `caller` is a hash of. */
void muzz_note_caller(uint32_t first, uint32_t second, uint64_t caller);
void muzz_note_failure(uint64_t signature);

/* accesses.c. The current thread uses a lock or the like: it must exist, and not be in flux. */
void muzz_touch(const void *object, bool writes);

/* threads/ */
extern uint32_t muzz_thread_count;       /* ever created, the main thread included */
extern const void *muzz_delayed_futures; /* null until there has been one */
void muzz_adopt_main_thread(void);
void muzz_thread_main(void);
void muzz_finish_thread(void);
void muzz_destroy_thread_locals(void);
void muzz_destroy_keys(void);
bool muzz_has_leaks(void);
void muzz_report_leaks(void);
void muzz_misused(enum muzz_misuse misuse, const void *object);
void muzz_find_holder(const struct muzz_thread *thread, struct muzz_survivor *survivor);

/* Debuggers break on these. */
__attribute__((visibility("default"))) void muzz_on_switch(void);
__attribute__((visibility("default"))) void muzz_on_failure(void);

/* Names a thread by its creation path, which no schedule changes. */
static inline uint64_t muzz_child_key(uint64_t parent, uint32_t ordinal) {
  return parent * MUZZ_KEY_FACTOR + ordinal;
}

#pragma GCC visibility pop
