/* A thread's life: creation, ending, joining and detaching. */
#include "atomics/atomics.h"
#include "choices/choices.h"
#include "detect/memory/shadow.h"
#include "sync.h"

#include <signal.h>

void __asan_handle_no_return(void);

uint32_t muzz_thread_count;

/* Threads that have ended and wait to be joined; detached ones that may still be leaving their
 * stacks; and records that can be used again. */
static struct muzz_thread *ended, *leaving, *spare;
static uint32_t ended_count;
/* To ask glibc takes a lock, and so gives the reset two more pages. */
static size_t default_stack_bytes;

/* Attributes with no size in them give the default one. */
static void read_default_stack(void) {
  pthread_attr_getstacksize(&(pthread_attr_t){0}, &default_stack_bytes);
}

int pthread_setattr_default_np(const pthread_attr_t *attributes) {
  int error = REAL(pthread_setattr_default_np)(attributes);
  read_default_stack();
  return error;
}

static struct muzz_thread *new_thread(void) {
  struct muzz_thread *thread = spare;
  if (thread) {
    spare = thread->next;
    muzz_race_forget(thread, sizeof *thread);
    *thread = (struct muzz_thread){0};
  } else {
    thread = muzz_allocate(sizeof *thread);
  }
  thread->deadline = MUZZ_NEVER;
  return thread;
}

static void discard(struct muzz_thread *thread) {
  muzz_close_context(thread);
  if (!thread->number) return;
  thread->next = spare;
  spare = thread;
}

void muzz_adopt_main_thread(void) {
  struct muzz_thread *thread = muzz_current = new_thread();
  thread->key = MUZZ_KEY_MAIN;
  thread->handle = pthread_self();
  thread->kernel_id = (int32_t)muzz_syscall(SYS_gettid);
  muzz_thread_count = 1;
  muzz_find_robust_list();
  read_default_stack();
  muzz_add_thread(thread);
  muzz_record_birth(thread, 0, 0);
}

struct muzz_thread *muzz_find_thread(pthread_t handle) {
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->handle == handle) return muzz_live[i];
  struct muzz_thread *thread = ended;
  while (thread && thread->handle != handle) thread = thread->next;
  return thread;
}

static void reap(struct muzz_thread *thread) {
  struct muzz_thread **link = &ended;
  while (*link != thread) link = &(*link)->next;
  *link = thread->next;
  ended_count--;
  discard(thread);
}

void muzz_misused(enum muzz_misuse misuse, const void *object) {
  muzz_record_fault(MUZZ_PAIR_MISUSE, misuse, muzz_current, object);
}

/* The policy has no effect on the schedule, but glibc keeps it, and the program may read it back.
 */
static void set_policy(pthread_t handle, const pthread_attr_t *attributes) {
  int inherits, policy;
  struct sched_param priority;
  pthread_attr_getinheritsched(attributes, &inherits);
  if (inherits == PTHREAD_INHERIT_SCHED) return;
  pthread_attr_getschedpolicy(attributes, &policy);
  pthread_attr_getschedparam(attributes, &priority);
  REAL(pthread_setschedparam)(handle, policy, &priority);
}

int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument) {
  if (!muzz_scheduling) __atomic_fetch_add(&muzz_thread_count, 1, __ATOMIC_RELAXED);
  PASS_ON(pthread_create, handle, attributes, routine, argument);
  muzz_end_opening();
  if (muzz_fails(MUZZ_DECISION_THREADS)) return EAGAIN;
  if (muzz_live_count + ended_count >= MUZZ_MAX_LIVE_THREADS)
    muzz_end_run(MUZZ_OUTCOME_LIMIT, 0, "more than 4,096 threads at once");
  if (muzz_starting) muzz_watch_everything();
  if (muzz_starting && !muzz_on_fibers) muzz_fork_early();
  for (struct muzz_thread *gone; (gone = leaving); discard(gone)) leaving = gone->next;

  struct muzz_thread *self = muzz_current, *thread = new_thread();
  int detach_state = PTHREAD_CREATE_JOINABLE;
  thread->stack_wanted = default_stack_bytes;
  if (attributes) {
    pthread_attr_getstacksize(attributes, &thread->stack_wanted);
    void *stack;
    size_t size;
    pthread_attr_getstack(attributes, &stack, &size);
    /* glibc keeps the stack's end, which is null unless the program has provided one. */
    if ((uintptr_t)stack + size) thread->stack = stack;
    pthread_attr_getdetachstate(attributes, &detach_state);
  }
  thread->number = muzz_thread_count;
  thread->key = muzz_child_key(self->key, self->children + 1);
  thread->detached = detach_state == PTHREAD_CREATE_DETACHED;
  thread->routine = routine;
  thread->value = argument;
  thread->created_at = __muzz_site;
  thread->site = __muzz_site | MUZZ_START_SITE;
  thread->op = MUZZ_OP_START;
  thread->object = as_object(thread);
  sigset_t mask;
  bool has_mask = attributes && !pthread_attr_getsigmask_np(attributes, &mask);
  thread->signal_mask = has_mask ? mask.__val[0] : self->signal_mask;
  int error = muzz_open_context(thread);
  if (error) return error;
  /* glibc, too, stores the handle before the thread can run. */
  *handle = thread->handle;
  if (attributes) set_policy(thread->handle, attributes);
  muzz_thread_count++;
  muzz_order_creation(thread);
  muzz_weak_pass_on(thread);
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_RECORD) && !thread->detached) {
    thread->creation = muzz_allocate(sizeof *thread->creation);
    muzz_capture_aside(self, thread->creation);
  }
  muzz_record_birth(thread, self->number, ++self->children);
  muzz_add_thread(thread);
  muzz_point(MUZZ_OP_CREATE, as_object(thread));
  return 0;
}

void muzz_thread_main(void) {
  struct muzz_thread *self = muzz_current;
  muzz_order_start();
  muzz_revive_stack();
  muzz_first_step();
  self->value = muzz_call_guarded(self->value, self->routine);
  muzz_finish_thread();
}

/* Returns only on a real thread, which must then end. */
void muzz_finish_thread(void) {
  struct muzz_thread *self = muzz_current;
  self->exiting = true;
  muzz_destroy_thread_locals();
  muzz_destroy_keys();
  muzz_abandon_shared_mutexes();
  if (muzz_live_count == 1) muzz_exit(0);
  if (!self->number) muzz_withhold(MUZZ_ESCAPE_MAIN_LEAVES);
  muzz_order_end();
  muzz_record_end(self);
  if (self->joining) muzz_wake_all(MUZZ_OP_JOIN, as_object(self));
  if (self->locks_held) muzz_abandon_mutexes();
  struct muzz_thread **list = self->detached ? &leaving : &ended;
  self->next = *list;
  *list = self;
  ended_count += !self->detached;
  muzz_bury_stack();
  muzz_last_step();
}

void pthread_exit(void *value) {
  if (muzz_scheduling) {
    muzz_current->exiting = true;
    muzz_current->value = value;
  }
#ifdef MUZZ_ASAN
  __asan_handle_no_return();
#endif
  REAL(pthread_exit)(value);
  __builtin_unreachable();
}

static int join(pthread_t handle, void **value, int64_t deadline) {
  struct muzz_thread *thread = muzz_find_thread(handle);
  if (thread == muzz_current) return EDEADLK;
  if (!thread || thread->detached || thread->joining) {
    muzz_misused(MUZZ_MISUSE_JOIN_INVALID, NULL);
    return thread ? EINVAL : ESRCH;
  }
  if (deadline != MUZZ_AT_ONCE) muzz_test_cancel();
  int error = 0;
  thread->joining = true;
  if (thread->state == MUZZ_ENDED || deadline != MUZZ_NEVER)
    muzz_point(MUZZ_OP_JOIN, as_object(thread));
  if (deadline != MUZZ_NEVER) MUZZ_EXPLORE(attempt_join(thread));
  while (thread->state != MUZZ_ENDED && !error) {
    error = muzz_await(MUZZ_OP_JOIN, as_object(thread), deadline);
    thread->joining = false;
    if (thread->state != MUZZ_ENDED && deadline != MUZZ_AT_ONCE) muzz_test_cancel();
    thread->joining = !error;
  }
  if (error) return error;
  muzz_order_join(thread);
  MUZZ_EXPLORE(join(thread, deadline == MUZZ_NEVER));
  muzz_weak_join(thread);
  if (value) *value = thread->value;
  reap(thread);
  return 0;
}

int pthread_join(pthread_t handle, void **value) {
  PASS_ON(pthread_join, handle, value);
  return join(handle, value, MUZZ_NEVER);
}

int pthread_tryjoin_np(pthread_t handle, void **value) {
  PASS_ON(pthread_tryjoin_np, handle, value);
  return join(handle, value, MUZZ_AT_ONCE);
}

int pthread_timedjoin_np(pthread_t handle, void **value, const struct timespec *time) {
  PASS_ON(pthread_timedjoin_np, handle, value, time);
  return join(handle, value, time ? muzz_deadline(CLOCK_REALTIME, time) : MUZZ_NEVER);
}

int pthread_clockjoin_np(pthread_t handle, void **value, clockid_t clock,
                         const struct timespec *time) {
  PASS_ON(pthread_clockjoin_np, handle, value, clock, time);
  return join(handle, value, time ? muzz_deadline(clock, time) : MUZZ_NEVER);
}

int pthread_detach(pthread_t handle) {
  PASS_ON(pthread_detach, handle);
  struct muzz_thread *thread = muzz_find_thread(handle);
  if (!thread || thread->detached) {
    muzz_misused(MUZZ_MISUSE_DETACH_INVALID, NULL);
    return thread ? EINVAL : ESRCH;
  }
  if (thread->joining) return muzz_escape(MUZZ_ESCAPE_CANCEL), 0;
  thread->detached = true;
  muzz_detach_context(thread);
  if (thread->state == MUZZ_ENDED) reap(thread);
  return 0;
}

#ifdef MUZZ_FAST
/* glibc knows only of the thread whose place this one has borrowed. */
int pthread_getattr_np(pthread_t handle, pthread_attr_t *attributes) {
  int error = REAL(pthread_getattr_np)(handle, attributes);
  const struct muzz_thread *thread = muzz_scheduling && !error ? muzz_find_thread(handle) : NULL;
  if (thread && thread->stack_wanted)
    pthread_attr_setstack(attributes, thread->stack + thread->stack_bytes - thread->stack_wanted,
                          thread->stack_wanted);
  if (thread && thread->detached) pthread_attr_setdetachstate(attributes, PTHREAD_CREATE_DETACHED);
  return error;
}
#endif

/* A thread that another is in the middle of joining has not been forgotten. */
static bool is_leaked(const struct muzz_thread *thread) {
  return thread->number && !thread->joining;
}

bool muzz_has_leaks(void) {
  const struct muzz_thread *thread = ended;
  while (thread && !is_leaked(thread)) thread = thread->next;
  return thread;
}

void muzz_report_leaks(void) {
  /* A thread that is still at work when another exits may have been about to join them. */
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i] != muzz_current && (muzz_live[i]->children || !muzz_live[i]->number)) return;
  for (const struct muzz_thread *thread = ended; thread; thread = thread->next)
    if (is_leaked(thread)) muzz_record_fault(MUZZ_PAIR_LEAK, 0, thread, NULL);
}
