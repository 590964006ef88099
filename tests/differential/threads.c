// Calls on locks, condition variables, semaphores, threads and signals.
#include "interpreter.h"

#include <limits.h>

// libc adds RESTORER to the flags of each signal action.
enum { OBJECTS = 3, SKIPPED = -2, RESTORER = 0x4000000 };

static pthread_mutex_t mutexes[OBJECTS];
static pthread_rwlock_t rwlocks[OBJECTS];
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
// It is undefined to release most locks without holding them, so scripts cannot do that.
static int checks_owner[OBJECTS], is_robust[OBJECTS];
static __thread int mutexes_held[OBJECTS], rwlocks_held[OBJECTS];

// The ways to wait: not at all, for good, and until a time that is past, far or not valid.
enum { TRY, WAIT, PAST, FAR, INVALID };

static struct timespec *until(int way) {
  static __thread struct timespec time;
  time = way == INVALID ? (struct timespec){0, -1} : at(now(CLOCK_REALTIME));
  time.tv_sec += way == PAST ? -1 : 1000;
  return &time;
}

#define WAIT_BY(way, try, wait, timed, object)                                                     \
  ((way) == TRY ? try(object) : (way) == WAIT ? wait(object) : timed(object, until(way)))

CALL(mutex_init) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, a[1]);
  pthread_mutexattr_setrobust(&attributes, a[2]);
  pthread_mutexattr_setpshared(&attributes, a[3]);
  is_robust[a[0]] = a[2];
  checks_owner[a[0]] = a[2] || a[1] == PTHREAD_MUTEX_RECURSIVE || a[1] == PTHREAD_MUTEX_ERRORCHECK;
  return error_of(pthread_mutex_init(&mutexes[a[0]], &attributes));
}

// glibc 2.36 leaves a mutex locked when trylock finds that it is not recoverable.
CALL(lock) {
  int way = a[1] == TRY && is_robust[a[0]] ? PAST : a[1];
  int error = WAIT_BY(way, pthread_mutex_trylock, pthread_mutex_lock, pthread_mutex_timedlock,
                      &mutexes[a[0]]);
  mutexes_held[a[0]] += !error || error == EOWNERDEAD;
  return error_of(error);
}

CALL(unlock) {
  if (!mutexes_held[a[0]] && !checks_owner[a[0]]) return SKIPPED;
  mutexes_held[a[0]] -= mutexes_held[a[0]] > 0;
  return error_of(pthread_mutex_unlock(&mutexes[a[0]]));
}

CALL(consistent) {
  return mutexes_held[a[0]] ? error_of(pthread_mutex_consistent(&mutexes[a[0]])) : SKIPPED;
}

CALL(cond_wait) {
  if (mutexes_held[0] != 1) return SKIPPED;
  int error = a[0] == WAIT ? pthread_cond_wait(&condition, mutexes)
                           : pthread_cond_timedwait(&condition, mutexes, until(a[0]));
  mutexes_held[0] = error != ENOTRECOVERABLE;
  return error_of(error);
}

CALL(cond_signal) { return (a[0] ? pthread_cond_broadcast : pthread_cond_signal)(&condition); }

CALL(rwlock_init) {
  pthread_rwlockattr_t attributes;
  pthread_rwlockattr_init(&attributes);
  pthread_rwlockattr_setkind_np(&attributes, a[1]);
  return error_of(pthread_rwlock_init(&rwlocks[a[0]], &attributes));
}

CALL(rwlock) {
  pthread_rwlock_t *lock = &rwlocks[a[0]];
  int error = a[2] ? WAIT_BY(a[1], pthread_rwlock_trywrlock, pthread_rwlock_wrlock,
                             pthread_rwlock_timedwrlock, lock)
                   : WAIT_BY(a[1], pthread_rwlock_tryrdlock, pthread_rwlock_rdlock,
                             pthread_rwlock_timedrdlock, lock);
  rwlocks_held[a[0]] += !error;
  return error_of(error);
}

CALL(rwunlock) {
  if (!rwlocks_held[a[0]]) return SKIPPED;
  rwlocks_held[a[0]]--;
  return error_of(pthread_rwlock_unlock(&rwlocks[a[0]]));
}

CALL(sem_wait) { return WAIT_BY(a[0], sem_trywait, sem_wait, sem_timedwait, &semaphore); }
CALL(sem_post) { return sem_post(&semaphore); }

CALL(sem_value) {
  int value;
  return sem_getvalue(&semaphore, &value) ?: value;
}

CALL(cancel) { return error_of(pthread_cancel(worker_thread(a[0]))); }
CALL(exit) { pthread_exit(NULL); }
CALL(sleep) { return nanosleep(&(struct timespec){a[0]}, NULL); }
CALL(pause) { return pause(); }

// A futex may wake for no reason.
CALL(futex_wait) {
  static int word;
  struct timespec *span = a[1] ? &(struct timespec){999} : NULL;
  while (!syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, a[0], span)) continue;
  return -1;
}

// Makes a call that returns at once, to see whether it is a cancellation point.
CALL(quick) {
  char byte;
  switch (a[0]) {
  case 0: return open("/missing", O_RDONLY);
  case 1: return close(99);
  case 2: return fcntl(99, F_SETLKW, &(struct flock){0});
  case 3: return fcntl(99, F_SETLK, &(struct flock){0});
  case 4: return lockf(99, F_LOCK, 0);
  case 5: return fsync(99);
  case 6: return pread(99, &byte, 1, 0);
  case 7: return waitpid(-1, NULL, WNOHANG);
  case 8: return fallocate(99, 0, 0, 1);
  case 9: return splice(99, NULL, 98, NULL, 1, 0);
  case 10: return fclose(fopen("/dev/null", "rc"));
  case 11: return syscall(SYS_read, 99, &byte, 1);
  case 12: return printf("%s", ""), fflush(stdout);
  case 13: return fopen("/missing", "rc") ? 0 : -1;
  case 14: return fopen("/missing", "r") ? 0 : -1;
  case 15: return opendir("/missing") ? 0 : -1;
  case 16: return msync(NULL, 0, MS_SYNC);
  case 17: return sched_yield();
  case 18: return pthread_testcancel(), 0;
  case 19: return sync_file_range(99, 0, 0, 0);
  case 20: return copy_file_range(99, NULL, 98, NULL, 1, 0);
  case 21: return flock(99, LOCK_EX);
  default: return creat("/missing/file", 0);
  }
}

static sigset_t set_of(long bits) {
  sigset_t set;
  sigemptyset(&set);
  set.__val[0] = bits;
  return set;
}

static __thread char signal_stack[1 << 16];

static void on_signal(int signal, siginfo_t *info, void *context) {
  sigset_t blocked;
  stack_t stack;
  int error = errno;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  sigaltstack(NULL, &stack);
  int on_it = (size_t)((char *)__builtin_frame_address(0) - signal_stack) < sizeof signal_stack;
  note(" handles %d code %d value %d mask %#lx from %#lx stack %d %d", signal, info->si_code,
       info->si_code == SI_QUEUE ? info->si_int : 0, blocked.__val[0],
       ((ucontext_t *)context)->uc_sigmask.__val[0], stack.ss_flags, on_it);
  errno = error;
}

// a[1] is 1 for a handler, and 0 to ignore the signal.
CALL(sigaction) {
  struct sigaction old, action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | a[2]};
  action.sa_mask = set_of(a[3]);
  if (!a[1]) action.sa_handler = SIG_IGN;
  if (sigaction(a[0], &action, &old)) return -1;
  note(" flags %#x mask %#lx", old.sa_flags & ~RESTORER, old.sa_mask.__val[0]);
  return old.sa_sigaction == on_signal;
}

CALL(sigmask) {
  sigset_t old, set = set_of(a[1]);
  return error_of(pthread_sigmask(a[0], &set, &old)) ?: (long)(old.__val[0] & LONG_MAX);
}

CALL(sigaltstack) {
  stack_t old, stack = {signal_stack, a[0], a[1]};
  if (sigaltstack(&stack, &old)) return -1;
  note(" flags %d", old.ss_flags);
  return old.ss_size;
}

// An ignored signal makes the kernel restart sigsuspend, with the old mask in place for a moment.
static int is_ignored(int signal) {
  struct sigaction action;
  return sigaction(signal, NULL, &action) || action.sa_handler == SIG_IGN;
}

CALL(kill) { return is_ignored(a[0]) ? SKIPPED : kill(getpid(), a[0]); }
CALL(sigqueue) { return is_ignored(a[0]) ? SKIPPED : sigqueue(getpid(), a[0], (union sigval){a[1]}); }
CALL(pthread_kill) { return error_of(pthread_kill(worker_thread(a[1]), a[0])); }

CALL(sigpending) {
  sigset_t set;
  return sigpending(&set) ?: (long)set.__val[0];
}

CALL(sigsuspend) {
  sigset_t set = set_of(a[0]);
  return sigsuspend(&set);
}

CALL(sigwait) {
  siginfo_t info;
  sigset_t set = set_of(a[0]);
  long result = sigtimedwait(&set, &info, a[1] ? NULL : &(struct timespec){0});
  if (result > 0) note(" code %d value %d", info.si_code, info.si_code == SI_QUEUE ? info.si_int : 0);
  return result;
}

CALL(ppoll) {
  sigset_t set = set_of(a[0]);
  return ppoll(NULL, 0, a[1] ? NULL : &(struct timespec){0}, &set);
}
