/* The paper's thread context and schedule intervention, for threads that the kernel schedules. */
#include "base.h"

#ifdef MUZZ_PLAIN
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>

/* Real-time threads that spin would keep every processor from the fuzzer, so after this long a
 * run goes on under the ordinary policy. */
#define REAL_TIME_NS 50000000
/* Nice 9 still gets an eighth of the time of nice 0, so a busy machine causes no false hang. */
#define NICE_LEVELS 10

uint32_t __muzz_previous[1];
_Thread_local uint32_t __muzz_last_deputy;

static _Thread_local uint32_t thread_number; /* 0 for the main thread */
static atomic_uint numbered, interventions;
static _Atomic uint64_t sequences[MUZZ_CONTEXT_CLASSES];

enum watchdog_state { WATCHDOG_ABSENT, WATCHDOG_STARTING, WATCHDOG_ON, WATCHDOG_OFF };
static atomic_int watchdog;
static atomic_int real_time_threads[MUZZ_MAX_LIVE_THREADS];

void muzz_paper_begin(void) {
  __muzz_program.entered[0] = 1;
  __muzz_previous[0] = 0;
}

/* Appends (last deputy, thread number) to a class's sequence. The signature is the exclusive or
 * of the three sequences' hashes, so it is up to date however the run ends. */
void __muzz_context(uint32_t class) {
  if (muzz_starting) return;
  uint64_t pair = (uint64_t)__muzz_last_deputy << 32 | thread_number << 2 | class;
  uint64_t before = sequences[class], after;
  do after = muzz_mix(before, pair);
  while (!atomic_compare_exchange_weak(&sequences[class], &before, after));
  __atomic_fetch_xor(&muzz_result->context, before ^ after, __ATOMIC_RELAXED);
}

static long set_policy(int thread, int policy, int priority) {
  struct sched_param parameter = {.sched_priority = priority};
  return muzz_syscall(SYS_sched_setscheduler, thread, policy | SCHED_RESET_ON_FORK, &parameter);
}

static void *end_real_time(void *unused) {
  struct timespec delay = {.tv_nsec = REAL_TIME_NS};
  muzz_syscall(SYS_nanosleep, &delay, 0);
  watchdog = WATCHDOG_OFF;
  long process = muzz_syscall(SYS_getpid);
  for (size_t number = 0; number < MUZZ_COUNT(real_time_threads); number++) {
    int thread = real_time_threads[number];
    /* The id of a thread that has ended may by now belong to another process. */
    if (thread && muzz_syscall(SYS_tgkill, process, thread, 0) == 0)
      set_policy(thread, SCHED_OTHER, 0);
  }
  return unused;
}

/* This fails for a user who may not use SCHED_RR. */
static bool start_watchdog(void) {
  struct sched_param highest = {.sched_priority = MUZZ_WATCHDOG_PRIORITY};
  if (set_policy(0, SCHED_RR, MUZZ_WATCHDOG_PRIORITY) != 0) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
  pthread_attr_setschedpolicy(&attributes, SCHED_RR);
  pthread_attr_setschedparam(&attributes, &highest);
  /* It inherits this mask, and so takes no signal that is meant for the program. */
  uint64_t all = UINT64_MAX, mask;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
  pthread_t thread;
  bool started = REAL(pthread_create)(&thread, &attributes, end_real_time, NULL) == 0;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
  pthread_attr_destroy(&attributes);
  set_policy(0, SCHED_OTHER, 0);
  return started;
}

static bool take_real_time_priority(uint64_t chance) {
  int state = WATCHDOG_ABSENT;
  if (atomic_compare_exchange_strong(&watchdog, &state, WATCHDOG_STARTING)) {
    state = WATCHDOG_STARTING;
    atomic_compare_exchange_strong(&watchdog, &state,
                                   start_watchdog() ? WATCHDOG_ON : WATCHDOG_OFF);
  }
  while (watchdog == WATCHDOG_STARTING) muzz_syscall(SYS_sched_yield);
  if (watchdog != WATCHDOG_ON || thread_number >= MUZZ_COUNT(real_time_threads)) return false;
  real_time_threads[thread_number] = (int)muzz_syscall(SYS_gettid);
  set_policy(0, SCHED_RR, 1 + (int)(chance % (MUZZ_WATCHDOG_PRIORITY - 1)));
  /* The watchdog may have passed this thread in the meantime. */
  if (watchdog != WATCHDOG_ON) set_policy(0, SCHED_OTHER, 0);
  return true;
}

/* Called at the entry of each forked function. */
void rt_schedule_intervene(void) {
  if (muzz_starting) return;
  long self = muzz_syscall(SYS_gettid);
  /* The main thread takes part in OpenMP regions, and keeps its number. */
  if (!thread_number && self != muzz_syscall(SYS_getpid)) thread_number = ++numbered;
  uint64_t chance = muzz_mix(muzz_run->plan.seed, (uint64_t)++interventions << 32);
  if (take_real_time_priority(chance)) return;
  /* Without real-time priorities, do what any user may: change the policy, be nicer, yield. */
  set_policy(0, chance >> 32 & 1 ? SCHED_BATCH : SCHED_OTHER, 0);
  long nice = 20 - muzz_syscall(SYS_getpriority, PRIO_PROCESS, muzz_syscall(SYS_getppid));
  muzz_syscall(SYS_setpriority, PRIO_PROCESS, self, nice + (long)(chance % NICE_LEVELS));
  if (chance >> 33 & 1) muzz_syscall(SYS_sched_yield);
}
#endif
