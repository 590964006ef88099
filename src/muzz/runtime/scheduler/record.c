/* What a recorded run tells Python beside its decisions: its steps, its threads, the faults that
 * it went on after, and what each thread was doing when it failed. */
#include "decisions.h"
#include "detect/memory/shadow.h"
#include "stacks.h"

#include <unwind.h>

static int64_t start_time;

static bool recording(void) { return muzz_flags & MUZZ_RUN_RECORD; }

void muzz_begin_record(void) {
  start_time = muzz_now;
  muzz_shared->record.step_count = 0;
  if (muzz_flags & MUZZ_RUN_FOLLOW) muzz_load_script();
  if (!recording()) return;
  struct muzz_record *record = &muzz_shared->record;
  muzz_fill(record, 0, offsetof(struct muzz_record, faults));
  /* Threads that were created during start-up were recorded then. */
  record->birth_count = muzz_thread_count;
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->number < MUZZ_MAX_THREADS) record->births[muzz_live[i]->number].ended = false;
}

/* As `muzz_step.value` describes it. Accesses and waits fill in their own later. */
static uint64_t value_of(const struct muzz_thread *thread) {
#ifdef MUZZ_FAST
  bool on_lock = thread->op == MUZZ_OP_READ_LOCK ||
                 (thread->op >= MUZZ_OP_LOCK && thread->op <= MUZZ_OP_FUTEX_WAKE);
  if (on_lock && thread->op != MUZZ_OP_WAIT && recording())
    return muzz_allocation_site(thread->object);
#endif
  return thread->op == MUZZ_OP_END && thread->cancelled && thread->value == PTHREAD_CANCELED;
}

/* Unwinding is too slow to do at every step, so Python asks for the few that it will show. */
static void keep_stack_if_wanted(struct muzz_record *record) {
  const struct muzz_control *control = &muzz_shared->control;
  uint32_t next = record->step_stack_count;
  if (next >= control->stack_step_count || control->stack_steps[next] != record->step_count) return;
  struct muzz_step_stack *kept = &record->step_stacks[record->step_stack_count++];
  kept->step = record->step_count;
  muzz_capture_aside(muzz_current, &kept->stack);
}

void muzz_record_step(const struct muzz_thread *thread) {
  struct muzz_record *record = &muzz_shared->record;
  if (record->step_count == (recording() ? MUZZ_MAX_STEPS : MUZZ_PROFILE_STEPS)) return;
  if (recording()) keep_stack_if_wanted(record);
  record->steps[record->step_count++] = (struct muzz_step){
      .object = (uintptr_t)thread->object,
      .value = value_of(thread),
      .time = muzz_now - start_time,
      .thread = thread->number,
      .site = thread->site & ~MUZZ_START_SITE,
      .occurrence = thread->occurrence,
      .op = thread->op,
  };
}

/* A condition wait lets go of its mutex within one step. The trace names the mutex there. */
void muzz_record_release(const void *mutex) {
  struct muzz_record *record = &muzz_shared->record;
  record->steps[record->step_count - 1].value = (uintptr_t)mutex;
}

void muzz_record_birth(const struct muzz_thread *thread, uint32_t parent, uint32_t ordinal) {
  struct muzz_record *record = &muzz_shared->record;
  if (!recording() && !muzz_starting) return;
  if (thread->number >= MUZZ_MAX_THREADS) {
    record->overflowed = true;
    return;
  }
  record->births[thread->number] = (struct muzz_birth){
      thread->key, (uintptr_t)thread->routine, parent, ordinal, thread->created_at, false};
  record->birth_count = thread->number + 1;
}

void muzz_record_end(const struct muzz_thread *thread) {
  if ((recording() || muzz_starting) && thread->number < MUZZ_MAX_THREADS)
    muzz_shared->record.births[thread->number].ended = true;
}

struct walk {
  struct muzz_stack *stack;
  uintptr_t pc; /* until it is reached, the frames are those of our signal handler */
  uint32_t skipped;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct walk *walk = argument;
  uintptr_t address = _Unwind_GetIP(context);
  if (walk->pc) {
    if (address == walk->pc) walk->pc = 0;
    return ++walk->skipped < MUZZ_MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
  }
  if (address) walk->stack->frames[walk->stack->depth++] = address;
  return walk->stack->depth < MUZZ_MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* The unwinder itself faults on a damaged stack. The frames that it had found by then will do. */
static __thread void **unwinder_escape;

static void unwind(void *walk) {
  void *escape[5];
  unwinder_escape = escape;
  if (!__builtin_setjmp(escape)) _Unwind_Backtrace(add_frame, walk);
  unwinder_escape = NULL;
}

void muzz_capture_stack(struct muzz_stack *stack, uintptr_t pc) {
  stack->frames[0] = pc;
  stack->depth = stack->exact = pc != 0;
  struct walk walk = {.stack = stack, .pc = pc};
  /* After a fault we are on the stack for faults, which a second one must find in use. */
  if (pc)
    unwind(&walk);
  else
    muzz_call_with_room(unwind, &walk);
}

static void capture_own_stack(void *stack) { muzz_capture_stack(stack, 0); }

void muzz_capture_aside(struct muzz_thread *thread, struct muzz_stack *stack) {
  bool scheduled = muzz_scheduling;
  muzz_scheduling = false; /* the unwinder's own locks are no steps of the run */
  if (thread == muzz_current)
    capture_own_stack(stack);
  else
    muzz_visit(thread, capture_own_stack, stack);
  muzz_scheduling = scheduled;
}

void muzz_abandon_unwinding(void) {
  if (unwinder_escape) __builtin_longjmp(unwinder_escape, 1);
}

void muzz_record_fault(enum muzz_pair_kind kind, uint32_t detail, const struct muzz_thread *thread,
                       const void *object) {
  struct muzz_record *record = &muzz_shared->record;
  uint32_t site = kind == MUZZ_PAIR_LEAK ? thread->created_at : __muzz_site;
  /* A check for undefined behaviour has no site, but a description at an address of its own. */
  if (kind == MUZZ_PAIR_UNDEFINED) site = (uint32_t)(uintptr_t)object;
  muzz_note_pair(kind, site, detail);
  if (!recording() || record->fault_count == MUZZ_MAX_FAULTS) return;
  for (uint32_t i = 0; i < record->fault_count; i++) {
    const struct muzz_fault *known = &record->faults[i];
    /* Once an object has been misused, later misuses of it are consequences and no news. */
    bool same = (known->detail == detail && known->site == site) ||
                (object && known->object == (uintptr_t)object);
    if (known->kind == kind && same) return;
  }
  struct muzz_fault *fault = &record->faults[record->fault_count++];
  *fault = (struct muzz_fault){.object = (uintptr_t)object,
                               .kind = kind,
                               .detail = detail,
                               .thread = thread->number,
                               .site = site,
                               .step = muzz_steps};
  if (kind == MUZZ_PAIR_LEAK && thread->creation) fault->stack = *thread->creation;
  if (kind == MUZZ_PAIR_LEAK) return;
  muzz_capture_aside(muzz_current, &fault->stack);
  muzz_on_failure();
}

void muzz_record_survivors(const struct muzz_stack *failing) {
  struct muzz_record *record = &muzz_shared->record;
  record->failing_thread = muzz_current->number;
  record->survivor_count = muzz_live_count;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    const struct muzz_thread *thread = muzz_live[i];
    bool waiting = thread->state == MUZZ_WAITING;
    struct muzz_survivor *survivor = &record->survivors[i];
    *survivor = (struct muzz_survivor){
        .object = (uintptr_t)thread->object,
        .thread = thread->number,
        .site = thread->site & ~MUZZ_START_SITE,
        .op = thread->op,
        .waiting = waiting,
        .timed = waiting && thread->deadline != MUZZ_NEVER,
        .holder = -1,
    };
    if (thread != muzz_current) continue;
    survivor->stack = *failing;
    if (!waiting) survivor->site = __muzz_site;
  }
  /* This comes last because it reads the program's memory, and may crash if that is damaged. */
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    if (muzz_live[i]->state == MUZZ_WAITING) muzz_find_holder(muzz_live[i], &record->survivors[i]);
    if (muzz_live[i] != muzz_current)
      muzz_visit(muzz_live[i], capture_own_stack, &record->survivors[i].stack);
  }
}
