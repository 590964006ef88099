/* Where a thread runs, and how control passes from one to the next.
 *
 * On fibers, each target thread borrows the stack and thread-local storage of a real thread that
 * was started and parked for the purpose, so libc sees ordinary threads while only one kernel
 * thread runs. Otherwise each is a real thread, and they pass a futex baton. The fast variant uses
 * the same stacks either way, so addresses agree. */
#include "atomics/atomics.h"
#include "core.h"
#include "detect/races/races.h"
#include "os/os.h"
#include "reset/opening.h"
#include "stacks.h"
#include "threads/storage.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unwind.h>

/* A stack that the program provides is used only if it has room for our own frames too. */
enum { SMALLEST_STACK = 256 << 10 };
/* Wide enough that a large local array cannot reach past it, into the next thread's stack. */
enum { GUARD_BYTES = 16 << 20 };

/* Slot 0 is the main thread's stack. */
struct slot {
  pthread_t handle; /* also the thread pointer */
  char *fiber_top;
  struct muzz_storage storage;
  uint32_t parked;
};

bool muzz_on_fibers;
uintptr_t muzz_stacks_top;
static struct slot *slots;
static size_t storage_bytes; /* of thread-local storage, at the top of each slot */
static uint32_t slots_used = 1, *free_slots, free_count;
static void *worker_stack, *paused_main;
static struct muzz_thread *departed, *visitor_thread;
static void (*visit)(void *);
static void *visit_argument;

MUZZ_CALLER_WITH_PERSONALITY(muzz_call_guarded, muzz_personality);

/* The unwinder calls this once pthread_exit has run every clean-up above muzz_call_guarded. */
__attribute__((used)) _Unwind_Reason_Code muzz_personality(int version, _Unwind_Action actions) {
  (void)version;
  if (actions & _UA_FORCE_UNWIND && muzz_scheduling) muzz_finish_thread();
  return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) void muzz_on_switch(void) { __asm__ volatile(""); }

static void give(uint32_t *baton) {
  __atomic_store_n(baton, 1, __ATOMIC_RELEASE);
  muzz_syscall(SYS_futex, baton, FUTEX_WAKE_PRIVATE, 1);
}

static void take(uint32_t *baton) {
  while (!__atomic_exchange_n(baton, 0, __ATOMIC_ACQUIRE))
    muzz_syscall(SYS_futex, baton, FUTEX_WAIT_PRIVATE, 0);
}

static size_t usable_bytes(void) { return muzz_shared->setup.stack_bytes + storage_bytes; }

static size_t slot_bytes(void) { return usable_bytes() + GUARD_BYTES; }

static char *slot_end(uint32_t slot) {
  return (char *)MUZZ_STACKS_START + (slot + 1) * slot_bytes();
}

static char *slot_stack(uint32_t slot) { return slot_end(slot) - usable_bytes(); }

/* If `stack` is null, glibc allocates one. */
static int start_real_thread(pthread_t *handle, char *stack, size_t stack_bytes,
                             void *(*routine)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack)
    pthread_attr_setstack(&attributes, stack, stack_bytes);
  else
    pthread_attr_setstacksize(&attributes, stack_bytes);
  bool trapping = muzz_os_trap(false);
  muzz_allocating_for_us = true;
  int error = REAL(pthread_create)(handle, &attributes, routine, argument);
  muzz_allocating_for_us = false;
  muzz_os_trap(trapping);
  return error;
}

#ifdef MUZZ_FAST
static void *park(void *argument) {
  struct slot *slot = argument;
  uint64_t all = UINT64_MAX;
  uint32_t never = 0;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof all);
  slot->fiber_top = (char *)__builtin_frame_address(0) - 2 * MUZZ_RED_ZONE;
  give(&slot->parked);
  take(&never);
  return NULL;
}
#endif

/* For a stack that glibc or the kernel has made, whose top is about here. */
static void note_own_stack(struct muzz_thread *thread, size_t size) {
  thread->stack = (char *)__builtin_frame_address(0) + MUZZ_PAGE - size;
  thread->stack_bytes = size;
}

void muzz_prepare_contexts(void) {
  note_own_stack(muzz_current, MUZZ_USUAL_STACK);
#ifdef MUZZ_FAST
  uint32_t count = muzz_shared->setup.pool + 1;
  if (muzz_shared->setup.threading == MUZZ_THREADING_KERNEL) return;
  muzz_on_fibers = muzz_shared->setup.threading == MUZZ_THREADING_FIBERS;
  muzz_prepare_thread_pointer();
  storage_bytes = muzz_measure_storage();
  slots = muzz_lasting(count * sizeof *slots);
  slots[0].handle = pthread_self();
  muzz_reserve(MUZZ_STACKS_START, count * slot_bytes());
  muzz_stacks_top = (uintptr_t)slot_end(0);
  for (uint32_t i = 0; i < count; i++) {
    muzz_syscall(SYS_mprotect, slot_end(i) - slot_bytes(), GUARD_BYTES, PROT_NONE);
    if (!i || !muzz_on_fibers) continue;
    if (start_real_thread(&slots[i].handle, slot_stack(i), usable_bytes(), park, &slots[i]))
      muzz_fail("muzz could not start as many threads as the program needs: lift `ulimit -u`");
    take(&slots[i].parked);
  }
  /* glibc links its records of the threads, so they are final only once all have started. */
  for (uint32_t i = 1; i < count && muzz_on_fibers; i++)
    muzz_keep_storage(&slots[i].storage, slots[i].handle, slot_end(i));
#endif
}

void muzz_enter_worker(void) {
  if (!muzz_scheduling) return;
  muzz_os_enter_thread();
  muzz_os_trap(false);
  if (muzz_on_fibers) return;
  muzz_current->kernel_id = (int32_t)muzz_syscall(SYS_gettid);
  /* Waking a thread on another processor takes ten times as long, and only one runs anyway. */
  unsigned processor = 0;
  cpu_set_t only = {0};
  muzz_syscall(SYS_getcpu, &processor);
  CPU_SET(processor, &only);
  muzz_syscall(SYS_sched_setaffinity, 0, sizeof only, &only);
}

void muzz_call_main(void) {
  if (!slots) muzz_run_program();
  muzz_current->stack = slot_stack(0);
  muzz_current->stack_bytes = muzz_current->stack_wanted = usable_bytes();
  muzz_swap_stacks(&worker_stack, paused_main ?: muzz_prepare_stack(slot_end(0), muzz_run_program));
}

void muzz_pause_main(void) { muzz_swap_stacks(&paused_main, worker_stack); }

static void (*interlude)(void);

static void play_interlude(void) {
  void *unused;
  interlude();
  muzz_swap_stacks(&unused, paused_main);
}

/* The worker's own frames stay as they are, since Python may end the run meanwhile. */
void muzz_pause_for(void (*routine)(void)) {
  interlude = routine;
  muzz_swap_stacks(&paused_main, muzz_prepare_stack(worker_stack, play_interlude));
}

bool muzz_main_is_paused(void) { return paused_main; }

_Noreturn void muzz_return_to_worker(void) {
  void *unused;
  muzz_set_thread_pointer(slots[0].handle);
  muzz_swap_stacks(&unused, worker_stack);
  __builtin_unreachable();
}

static void hand_over(struct muzz_thread *self, struct muzz_thread *next) {
  if (muzz_likely(muzz_on_fibers)) {
    muzz_set_thread_pointer(next->handle);
    muzz_swap_stacks(&self->stack_pointer, next->stack_pointer);
  } else {
    muzz_shared->control.thread = next->kernel_id;
    give(&next->baton);
    take(&self->baton);
  }
}

/* An ending real thread still runs libc's and the sanitizer's clean-up after it has passed the
 * baton. That must not overlap with the next thread. */
static void await_departure(void) {
  long process = muzz_syscall(SYS_getpid);
  while (!muzz_syscall(SYS_tgkill, process, departed->kernel_id, 0)) muzz_syscall(SYS_sched_yield);
  departed = NULL;
}

static void arrive(struct muzz_thread *self) {
  if (muzz_likely(muzz_on_fibers && !visitor_thread)) return;
  if (departed) await_departure();
  while (visitor_thread) {
    muzz_call_with_room(visit, visit_argument);
    hand_over(self, visitor_thread);
    if (departed) await_departure();
  }
  muzz_on_switch();
}

void muzz_switch(struct muzz_thread *self, struct muzz_thread *next) {
  hand_over(self, next);
  arrive(self);
}

/* Returns only on a real thread, which then has to end without running any more target code. */
void muzz_switch_for_good(struct muzz_thread *self, struct muzz_thread *next) {
  while (muzz_on_fibers || !self->number) muzz_switch(self, next);
  muzz_os_leave_thread();
  departed = self;
  muzz_shared->control.thread = next->kernel_id;
  give(&next->baton);
}

/* Makes `thread` call visitor(argument) on its own stack, from the point at which it stopped. That
 * is how a report gets every thread's stack trace. It is no step of the run. */
void muzz_visit(struct muzz_thread *thread, void (*visitor)(void *), void *argument) {
  visitor_thread = muzz_current;
  visit = visitor;
  visit_argument = argument;
  hand_over(muzz_current, thread);
  visitor_thread = NULL;
}

static void enter_fiber(void) {
  /* A thread that is only being visited is not the current one. */
  struct muzz_thread *self = muzz_current;
  if (muzz_unlikely(visitor_thread)) self = muzz_find_thread(pthread_self());
  arrive(self);
  muzz_thread_main();
}

static void run_real_thread(void *self) {
  arrive(self);
  muzz_thread_main();
}

static size_t sanitized_stack_bytes(const struct muzz_thread *thread) {
  return thread->stack_wanted < MUZZ_USUAL_STACK ? MUZZ_USUAL_STACK : thread->stack_wanted;
}

static void *enter_real_thread(void *argument) {
  struct muzz_thread *self = argument;
  if (!self->stack) note_own_stack(self, sanitized_stack_bytes(self));
  self->kernel_id = (int32_t)muzz_syscall(SYS_gettid);
  muzz_os_enter_thread();
  give(&muzz_current->baton);
  take(&self->baton);
  char *top = self->stack + self->stack_bytes;
  if (top < (char *)__builtin_frame_address(0))
    muzz_call_on_stack(self, run_real_thread, top);
  else
    run_real_thread(self);
  return NULL;
}

static void choose_slot(struct muzz_thread *thread, size_t stack_bytes) {
  struct muzz_setup *setup = &muzz_shared->setup;
  if (stack_bytes > setup->stack_bytes) {
    setup->stack_bytes = MUZZ_ROUND_UP(stack_bytes, 1 << 20);
    muzz_restart();
  }
  if (free_count) {
    thread->slot = free_slots[--free_count];
    if (muzz_on_fibers) muzz_renew_storage(&slots[thread->slot].storage);
    muzz_race_forget(slot_stack(thread->slot), usable_bytes());
    muzz_weak_forget(slot_stack(thread->slot), usable_bytes());
  } else if (slots_used > setup->pool) {
    setup->pool = setup->pool * 8 < MUZZ_MAX_LIVE_THREADS ? setup->pool * 8 : MUZZ_MAX_LIVE_THREADS;
    muzz_restart();
  } else {
    thread->slot = slots_used++;
    muzz_stacks_top = (uintptr_t)slot_end(thread->slot);
  }
}

/* A small stack ends at its slot's guard, so that it can overflow. */
static void place_in_slot(struct muzz_thread *thread) {
  size_t small = muzz_small_stack_bytes(thread->stack_wanted);
  bool is_small =
      thread->stack_wanted < MUZZ_USUAL_STACK && small + MUZZ_ROOM < muzz_shared->setup.stack_bytes;
  thread->stack = slot_stack(thread->slot);
  thread->stack_bytes = is_small ? small : usable_bytes();
}

int muzz_open_context(struct muzz_thread *thread) {
  if (thread->stack_wanted < SMALLEST_STACK) thread->stack = NULL;
  bool provided = thread->stack;
  thread->stack_bytes = thread->stack_wanted;
  if (slots) choose_slot(thread, provided ? 0 : thread->stack_wanted);
  if (slots && !provided) place_in_slot(thread);
  if (muzz_on_fibers) {
    const struct slot *slot = &slots[thread->slot];
    char *top = thread->stack + thread->stack_bytes;
    thread->handle = slot->handle;
    thread->stack_pointer =
        muzz_prepare_stack(top == slot_end(thread->slot) ? slot->fiber_top : top, enter_fiber);
    return 0;
  }
  size_t size = provided ? thread->stack_bytes
                : slots  ? usable_bytes()
                         : sanitized_stack_bytes(thread);
  int error = start_real_thread(&thread->handle, thread->stack, size, enter_real_thread, thread);
  if (!error && thread->detached) muzz_detach_context(thread);
  if (!error) take(&muzz_current->baton);
  return error;
}

/* A thread on one of our stacks stays joinable, so that we know when the stack is free. */
void muzz_detach_context(struct muzz_thread *thread) {
  if (slots || !thread->number) return;
  bool trapping = muzz_os_trap(false);
  REAL(pthread_detach)(thread->handle);
  muzz_os_trap(trapping);
}

/* Frees the stack of a thread that has ended. ThreadSanitizer learns that the thread's end comes
 * before the join only from a real join. */
void muzz_close_context(struct muzz_thread *thread) {
  muzz_free_spare_stacks(thread);
  if (!thread->number) return;
  if (!muzz_on_fibers && (slots || !thread->detached)) {
    bool trapping = muzz_os_trap(false);
    REAL(pthread_join)(thread->handle, NULL);
    muzz_os_trap(trapping);
  }
  if (!slots) return;
  if (!free_slots) free_slots = muzz_allocate(muzz_shared->setup.pool * sizeof *free_slots);
  free_slots[free_count++] = thread->slot;
}
