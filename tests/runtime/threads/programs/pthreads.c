#define _GNU_SOURCE
#include "cases.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int flag, count;
static int value;

static pthread_t start(void *(*routine)(void *)) {
  pthread_t thread;
  assert(!pthread_create(&thread, NULL, routine, NULL));
  return thread;
}

static void *finish(pthread_t thread) {
  void *result;
  assert(!pthread_join(thread, &result));
  return result;
}

static void twice(void *(*routine)(void *)) {
  pthread_t one = start(routine), other = start(routine);
  finish(one);
  finish(other);
}

static struct timespec in_seconds(int seconds) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  time.tv_sec += seconds;
  return time;
}

static void make_lock(int type, int robustness) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setrobust(&attributes, robustness);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  assert(!pthread_mutex_init(&lock, &attributes));
}

static void *nothing(void *unused) { return unused; }

static void *increment(void *unused) {
  pthread_mutex_lock(&lock);
  value++;
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *lock_again(void *unused) {
  pthread_mutex_lock(&lock);
  increment(NULL);
  pthread_mutex_unlock(&lock);
  return unused;
}

CASE(recursive_mutex, deadlock) {
  make_lock(fixed ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED);
  twice(lock_again);
  assert(value == 2);
}

static void *unlock_anothers(void *unused) {
  int error = pthread_mutex_unlock(&lock);
  assert(!fixed || error == EPERM);
  return unused;
}

CASE(error_checking_mutex, misuse) {
  make_lock(fixed ? PTHREAD_MUTEX_ERRORCHECK : PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED);
  pthread_mutex_lock(&lock);
  assert(!fixed || pthread_mutex_lock(&lock) == EDEADLK);
  finish(start(unlock_anothers));
  if (fixed) pthread_mutex_unlock(&lock);
}

static void *end_holding(void *unused) {
  if (pthread_mutex_lock(&lock) == EOWNERDEAD) pthread_mutex_consistent(&lock);
  return unused;
}

CASE(robust_mutex, deadlock) {
  make_lock(PTHREAD_MUTEX_NORMAL, fixed ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
  twice(end_holding);
  assert(pthread_mutex_lock(&lock) == EOWNERDEAD);
}

static void *try_increment(void *unused) {
  while (pthread_mutex_trylock(&lock))
    if (!fixed) return unused;
  value++;
  pthread_mutex_unlock(&lock);
  return unused;
}

CASE(try_lock, crash) {
  twice(try_increment);
  assert(value == 2);
}

static void *impatient_increment(void *unused) {
  struct timespec time = in_seconds(fixed ? 3600 : 1);
  assert(!pthread_mutex_timedlock(&lock, &time));
  value++;
  pthread_mutex_unlock(&lock);
  return unused;
}

CASE(timed_lock, crash) { twice(impatient_increment); }

CASE(destroy_locked, misuse) {
  pthread_t thread = start(increment);
  if (fixed) finish(thread);
  pthread_mutex_destroy(&lock);
  if (!fixed) finish(thread);
}

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;

static void *read_then_write(void *unused) {
  pthread_rwlock_rdlock(&table);
  int seen = value;
  pthread_rwlock_unlock(&table);
  (fixed ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&table);
  value += seen + 1;
  pthread_rwlock_unlock(&table);
  return unused;
}

CASE(reader_writer_lock, race) { twice(read_then_write); }

static void *read_twice_or_write(void *unused) {
  bool reads = count++;
  (reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&table);
  if (reads) pthread_rwlock_rdlock(&table), pthread_rwlock_unlock(&table);
  pthread_rwlock_unlock(&table);
  return unused;
}

CASE(writer_preference, deadlock) {
  if (!fixed) table = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  twice(read_twice_or_write);
}

static pthread_spinlock_t spin;

static void *spin_increment(void *unused) {
  pthread_spin_lock(&spin);
  int seen = value;
  if (!fixed) pthread_spin_unlock(&spin), pthread_spin_lock(&spin);
  value = seen + 1;
  pthread_spin_unlock(&spin);
  return unused;
}

CASE(spin_lock, crash) {
  pthread_spin_init(&spin, 0);
  twice(spin_increment);
  assert(value == 2);
}

static sem_t seats;

static void *sit(void *unused) {
  sem_wait(&seats);
  assert(!count++);
  count--;
  sem_post(&seats);
  return unused;
}

CASE(semaphore, crash) {
  sem_init(&seats, 0, fixed ? 1 : 2);
  twice(sit);
  struct timespec time = in_seconds(60);
  assert(!sem_trywait(&seats));
  assert(!fixed || (sem_timedwait(&seats, &time) == -1 && errno == ETIMEDOUT));
  sem_destroy(&seats);
}

static pthread_barrier_t barrier;

static void *two_phases(void *unused) {
  if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD) value = 7;
  if (fixed) pthread_barrier_wait(&barrier);
  flag = value;
  return unused;
}

CASE(barrier_phases, race) {
  pthread_barrier_init(&barrier, NULL, 2);
  twice(two_phases);
  pthread_barrier_destroy(&barrier);
}

static void initialise(void) { value++, flag = 1; }

static void *use_lazily(void *unused) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (fixed || !count++) pthread_once(&once, initialise);
  assert(flag);
  return unused;
}

CASE(once, crash) {
  twice(use_lazily);
  assert(value == 1);
}

static pthread_key_t key;

static void release_block(void *block) {
  free(block);
  if (fixed)
    count++;
  else
    count = count + 1;
}

static void *keep_block(void *unused) {
  assert(!pthread_getspecific(key));
  pthread_setspecific(key, malloc(8));
  return unused;
}

CASE(key_destructors, crash) {
  pthread_key_create(&key, release_block);
  twice(keep_block);
  twice(keep_block);
  assert(count == 4);
}

static void unlock(void *mutex) { pthread_mutex_unlock(mutex); }

static void *leave_early(void *unused) {
  pthread_mutex_lock(&lock);
  if (!fixed) pthread_exit(&value);
  pthread_cleanup_push(unlock, &lock);
  pthread_exit(&value);
  pthread_cleanup_pop(0);
  return unused;
}

CASE(exit_with_clean_up, deadlock) {
  pthread_t one = start(leave_early), other = start(leave_early);
  assert(finish(one) == &value && finish(other) == &value);
}

static void *outlive_main(void *unused) {
  if (!fixed) assert(flag);
  return unused;
}

CASE(main_thread_exits_first, crash) {
  pthread_detach(start(outlive_main));
  flag = 1;
  pthread_exit(NULL);
}

static void *wait_for_ever(void *unused) {
  pthread_mutex_lock(&lock);
  while (!fixed) pthread_cond_wait(&changed, &lock);
  pthread_cleanup_push(unlock, &lock);
  for (;;) pthread_cond_wait(&changed, &lock);
  pthread_cleanup_pop(0);
  return unused;
}

CASE(cancellation, deadlock) {
  pthread_t thread = start(wait_for_ever);
  pthread_cancel(thread);
  assert(finish(thread) == PTHREAD_CANCELED);
  increment(NULL);
}

static void *work_in_pairs(void *unused) {
  for (;;) {
    if (fixed) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    count++;
    usleep(10);
    count++;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    pthread_testcancel();
  }
  return unused;
}

CASE(cancellation_disabled, crash) {
  pthread_t thread = start(work_in_pairs);
  pthread_cancel(thread);
  finish(thread);
  assert(count % 2 == 0);
}

static int descend(int levels) {
  char frame[1 << 15] = {1};
  __asm__ volatile("" : : "r"(frame) : "memory"); // Keeps the whole frame.
  return levels ? descend(levels - 1) + frame[0] : 0;
}

static void *use_20_megabytes(void *unused) { return descend(640) ? unused : &value; }

CASE(stack_size, crash) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (fixed ? 32 : 8) << 20);
  pthread_create(&thread, &attributes, use_20_megabytes, NULL);
  finish(thread);
}

static void *use_32_kilobytes(void *unused) { return descend(0) ? unused : &value; }

CASE(small_stack, crash) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (fixed ? 40 : 28) << 10);
  pthread_create(&thread, &attributes, use_32_kilobytes, NULL);
  finish(thread);
}

static bool runs_on_own_stack(void) {
  pthread_attr_t attributes;
  void *stack;
  size_t size;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &stack, &size);
  pthread_attr_destroy(&attributes);
  return (size_t)((char *)__builtin_frame_address(0) - (char *)stack) < size;
}

static void *look_at_self(void *given_stack) {
  pthread_attr_t attributes;
  int state;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getdetachstate(&attributes, &state);
  pthread_attr_destroy(&attributes);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  assert(sigismember(&mask, SIGUSR2));
  assert(state == PTHREAD_CREATE_DETACHED && runs_on_own_stack());
  assert((size_t)((char *)__builtin_frame_address(0) - (char *)given_stack) < 4 << 20);
  flag = 1;
  return NULL;
}

CASE(attributes, crash) {
  pthread_attr_t attributes;
  pthread_t thread;
  void *stack = aligned_alloc(4096, 4 << 20);
  // For main this reads /proc/self/maps, whose length differs between variants.
  assert(runs_on_own_stack());
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGUSR2);
  pthread_attr_setsigmask_np(&attributes, &mask);
  if (fixed) pthread_attr_setstack(&attributes, stack, 4 << 20);
  pthread_create(&thread, &attributes, look_at_self, stack);
  while (!flag) sched_yield();
}

static void ignore(int signal) { (void)signal; }

static void *wait_until_interrupted(void *unused) {
  assert(sem_wait(&seats) == -1 && errno == EINTR);
  return unused;
}

CASE(interrupted_semaphore, deadlock) {
  struct sigaction action = {.sa_handler = ignore, .sa_flags = fixed ? 0 : SA_RESTART};
  sigaction(SIGUSR1, &action, NULL);
  sem_init(&seats, 0, 0);
  pthread_t thread = start(wait_until_interrupted);
  sleep(60);
  pthread_kill(thread, SIGUSR1);
  finish(thread);
}

static void *set_flag(void *unused) { return flag = 1, unused; }

CASE(forgotten_thread, thread_leak) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  if (fixed) pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_create(&thread, &attributes, set_flag, NULL);
  while (!flag) sched_yield();
}

CASE(timed_join, crash) {
  pthread_t thread = start(nothing);
  struct timespec time = in_seconds(fixed ? 3600 : 1);
  assert(!pthread_tryjoin_np(thread, NULL) || !pthread_timedjoin_np(thread, NULL, &time));
}

static void *publish_by_fence(void *unused) {
  value = 1;
  if (fixed) atomic_thread_fence(memory_order_release);
  atomic_store_explicit(&flag, 1, memory_order_relaxed);
  return unused;
}

CASE(standalone_fences, race) {
  pthread_t thread = start(publish_by_fence);
  while (!atomic_load_explicit(&flag, memory_order_relaxed)) continue;
  atomic_thread_fence(memory_order_acquire);
  count = value;
  finish(thread);
}

static void *maybe_set_flag(void *unused) { return fixed || !count ? set_flag(unused) : unused; }

CASE(endless_spin, hang) {
  pthread_t thread = start(maybe_set_flag);
  count = 1;
  while (!flag) continue;
  finish(thread);
}

CASE(endless_polling, deadlock) {
  pthread_t thread = start(maybe_set_flag);
  count = 1;
  pthread_mutex_lock(&lock);
  while (!flag) {
    struct timespec time = in_seconds(1);
    pthread_cond_timedwait(&changed, &lock, &time);
  }
  pthread_mutex_unlock(&lock);
  finish(thread);
}

// Not optimised, so that the loop reads its plain variable each time round.
__attribute__((optnone, noinline)) static void spin_on_plain(void) {
  while (fixed ? !flag : !value) continue;
}

static void *set_both(void *unused) { return value = 1, set_flag(unused); }

CASE(spin_without_a_call, race) {
  pthread_t thread = start(set_both);
  spin_on_plain();
  finish(thread);
}

static void *back_off(void *unused) {
  static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
  int first = count++;
  for (;; sched_yield()) {
    pthread_mutex_lock(&locks[first]);
    sched_yield();
    if (!(fixed ? pthread_mutex_trylock : pthread_mutex_lock)(&locks[!first])) break;
    sched_yield();
    pthread_mutex_unlock(&locks[first]);
  }
  pthread_mutex_unlock(&locks[0]);
  pthread_mutex_unlock(&locks[1]);
  return unused;
}

CASE(backing_off_is_no_hang, deadlock) { twice(back_off); }
