// Runs the threads that its input describes, and prints the order in which their operations ran.
// Each operation has a copy of the code to itself, so that a site tells which one made an access.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OPERATIONS = 16, THREADS = 200, VARIABLES = 3, LOCKS = 2 };
enum { READ, WRITE, PEEK, POKE, LOAD, STORE, UPDATE, SWAP, FENCE, LOCK, UNLOCK, SPAWN, JOIN, YIELD };

static struct operation {
  uint16_t thread, kind, copy, target, size;
} program[4096];
static int length, order[4096], done;
static pthread_t threads[THREADS];
static pthread_mutex_t locks[LOCKS];
_Alignas(4096) char memory[4 * 4096];
_Alignas(8) int variables[VARIABLES];

typedef uint32_t __attribute__((aligned(1))) word;
typedef uint64_t __attribute__((aligned(1))) long_word;

#define ATOMICALLY(acquire, release, both)                                                         \
  if (kind == LOAD) return __atomic_load_n(variable, acquire);                                     \
  if (kind == STORE) return __atomic_store_n(variable, 1, release), 0;                             \
  if (kind == UPDATE) return __atomic_fetch_xor(variable, 1, both);                                \
  if (kind == FENCE) return __atomic_thread_fence(both), 0;                                        \
  return __atomic_compare_exchange_n(variable, &(int){0}, 1, 0, both, __ATOMIC_RELAXED)

static inline __attribute__((always_inline)) long perform(int kind, int target, int size) {
  char *at = memory + target;
  int *variable = variables + target;
  if (kind == READ) {
    char copy[sizeof memory];
    if (size == 1) return *at;
    if (size == 4) return *(word *)at;
    if (size == 8) return *(long_word *)at;
    memcpy(copy, at, size);
    return copy[target % size];
  }
  if (kind == WRITE) {
    if (size == 1) return *at = 1;
    if (size == 4) return *(word *)at = 1;
    if (size == 8) return *(long_word *)at = 1;
    return memset(at, 1, size), 0;
  }
  if (kind == PEEK) return *variable;
  if (kind == POKE) return *variable = 0;
  // The size of an atomic operation says whether it acquires (1) and releases (2).
  if (size == 0) { ATOMICALLY(__ATOMIC_RELAXED, __ATOMIC_RELAXED, __ATOMIC_RELAXED); }
  if (size == 1) { ATOMICALLY(__ATOMIC_ACQUIRE, __ATOMIC_RELAXED, __ATOMIC_ACQUIRE); }
  if (size == 2) { ATOMICALLY(__ATOMIC_RELAXED, __ATOMIC_RELEASE, __ATOMIC_RELEASE); }
  ATOMICALLY(__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST, __ATOMIC_ACQ_REL);
}

#define COPIES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE(n)                                                                                  \
  static long copy_##n(int kind, int target, int size) { return perform(kind, target, size); }
#define NAME(n) copy_##n,
COPIES(DEFINE)
static long (*const copies[OPERATIONS])(int, int, int) = {COPIES(NAME)};

static void *run_thread(void *number) {
  int held[LOCKS] = {0};
  for (int i = 0; i < length; i++) {
    struct operation next = program[i];
    if (next.thread != (intptr_t)number) continue;
    long result = 1;
    // A new thread may run before pthread_create returns.
    if (next.kind == SPAWN) order[done++] = 2 * i + 1;
    if (next.kind == SPAWN)
      pthread_create(&threads[next.target], NULL, run_thread, (void *)(intptr_t)next.target);
    else if (next.kind == JOIN)
      pthread_join(threads[next.target], NULL);
    else if (next.kind == YIELD)
      sched_yield();
    else if (next.kind == LOCK)
      held[next.target] |= result = !pthread_mutex_trylock(&locks[next.target]);
    else if (next.kind == UNLOCK)
      result = held[next.target] && !pthread_mutex_unlock(&locks[next.target]);
    else
      result = copies[next.copy](next.kind, next.target, next.size);
    if (next.kind == UNLOCK) held[next.target] = 0;
    if (next.kind != SPAWN) order[done++] = 2 * i + (result != 0);
  }
  return NULL;
}

int main(void) {
  length = read(0, program, sizeof program) / sizeof program[0];
  run_thread(NULL);
  sleep(100); // until the threads that nobody joins have ended
  for (int i = 0; i < done; i++) printf("%d ", order[i]);
  fflush(stdout);
  _exit(0);
}
