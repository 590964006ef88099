// Runs a program of synchronisation that it reads from standard input, as scripts.py writes it.
// It ends with a hash of what the threads have seen, which a run's result keeps in full.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, STEPS = 16, PLACES = 2, MODULUS = 1000003 };
/* clang-format off */
enum kind {
  END, LOAD, STORE, ADD, SWAP, UNLESS, SPIN, GRAB, DOZE, POLL, LOCK, TRY, UNLOCK, GET, SET, WAIT,
  TIMED, SIGNAL, BROADCAST, READ_LOCK, WRITE_LOCK, RELEASE, POST, TAKE, TRY_TAKE, ONCE, SEND,
  RECEIVE, PARK, UNPARK, MEET, SLEEP,
};
/* clang-format on */

static struct step {
  unsigned char kind, place, value;
} script[THREADS][STEPS];

static atomic_int cells[PLACES];
static int guarded[PLACES], ends[2], first;
static pthread_mutex_t locks[PLACES] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t semaphore;
static __thread int own_value;

static void go_first(void) { first = own_value + atomic_fetch_add(&cells[0], 1); }

static int poll_guarded(int place) {
  pthread_mutex_lock(&locks[place]);
  int value = guarded[place];
  pthread_mutex_unlock(&locks[place]);
  return value;
}

static int wait_briefly(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec++;
  return pthread_cond_clockwait(&changed, &locks[0], CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
}

// Returns what the step has seen, or -1.
static int act(struct step step) {
  atomic_int *cell = &cells[step.place];
  pthread_mutex_t *lock = &locks[step.place];
  int seen = 0;
  switch (step.kind) {
  case LOAD:
    return *cell;
  case STORE:
    *cell = step.value;
    break;
  case ADD:
    return atomic_fetch_add(cell, 1);
  case SWAP:
    return atomic_compare_exchange_strong(cell, &seen, step.value), seen;
  case SPIN:
    while (!(seen = *cell)) sched_yield();
    return seen;
  case GRAB:
    while (atomic_exchange(cell, 1)) continue;
    break;
  case DOZE:
    while (!(seen = *cell)) usleep(1000);
    return seen;
  case POLL:
    while (!(seen = poll_guarded(step.place))) sched_yield();
    return seen;
  case LOCK:
    pthread_mutex_lock(lock);
    break;
  case TRY:
    return !pthread_mutex_trylock(lock);
  case UNLOCK:
    pthread_mutex_unlock(lock);
    break;
  case GET:
    return guarded[step.place];
  case SET:
    guarded[step.place] = step.value;
    break;
  case WAIT:
    if (!guarded[0]) pthread_cond_wait(&changed, &locks[0]);
    return guarded[0];
  case TIMED:
    return wait_briefly();
  case SIGNAL:
    pthread_cond_signal(&changed);
    break;
  case BROADCAST:
    pthread_cond_broadcast(&changed);
    break;
  case READ_LOCK:
    pthread_rwlock_rdlock(&shared);
    break;
  case WRITE_LOCK:
    pthread_rwlock_wrlock(&shared);
    break;
  case RELEASE:
    pthread_rwlock_unlock(&shared);
    break;
  case POST:
    sem_post(&semaphore);
    break;
  case TAKE:
    sem_wait(&semaphore);
    break;
  case TRY_TAKE:
    return !sem_trywait(&semaphore);
  case ONCE:
    own_value = step.value;
    pthread_once(&once, go_first);
    return first;
  case SEND:
    write(ends[1], &step.value, 1);
    break;
  case RECEIVE:
    read(ends[0], &seen, 1);
    return seen;
  case PARK:
    return !syscall(SYS_futex, cell, FUTEX_WAIT_PRIVATE, 0, NULL);
  case UNPARK:
    return syscall(SYS_futex, cell, FUTEX_WAKE_PRIVATE, 1);
  case MEET:
    return pthread_barrier_wait(&barrier) != 0;
  case SLEEP:
    usleep(1000);
    break;
  }
  return -1;
}

static void *interpret(void *steps) {
  long hash = 0;
  int latest = 0;
  for (const struct step *step = steps; step->kind; step++) {
    int seen = act(*step);
    if (seen >= 0) hash = (hash * 37 + (latest = seen) + 1) % MODULUS;
    if (step->kind == UNLESS && !latest) step += step->value;
  }
  return (void *)hash;
}

int main(void) {
  read(0, script, sizeof script);
  int count = 0, has_pipe = 0;
  for (int i = 0; i < THREADS * STEPS; i++)
    has_pipe |=
        script[i / STEPS][i % STEPS].kind == SEND || script[i / STEPS][i % STEPS].kind == RECEIVE;
  if (has_pipe) pipe(ends);
  sem_init(&semaphore, 0, 0);
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_t threads[THREADS];
  for (; count < THREADS && script[count]->kind; count++)
    pthread_create(&threads[count], NULL, interpret, script[count]);
  long hash = 0;
  for (int i = 0; i < count; i++) {
    void *seen;
    pthread_join(threads[i], &seen);
    hash = (hash * 1009 + (long)seen) % MODULUS;
  }
  for (int i = 0; i < PLACES; i++) hash = (hash * 1013 + cells[i] * 16 + guarded[i]) % MODULUS;
  return 1 + hash;
}
