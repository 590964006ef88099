// 99 alike writers set `a` and then `b` with plain stores. The one reader must not see `a` set
// without `b`, and can do so only before any writer has finished.
// preemptions: 1
// runs: 4
#include <assert.h>
#include <pthread.h>

enum { WRITERS = 99 };
// Volatile, so that the optimiser neither merges nor reorders the accesses.
static volatile int a, b;

#ifdef FIXED
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#define ENTER() pthread_mutex_lock(&lock)
#define LEAVE() pthread_mutex_unlock(&lock)
#else
#define ENTER()
#define LEAVE()
#endif

static void *writer(void *unused) {
  ENTER();
  a = 1;
  b = 1;
  LEAVE();
  return unused;
}

static void *reader(void *unused) {
  ENTER();
  assert(!a || b);
  LEAVE();
  return unused;
}

int main(void) {
  pthread_t threads[WRITERS + 1];
  for (int i = 0; i < WRITERS; i++) pthread_create(&threads[i], NULL, writer, NULL);
  pthread_create(&threads[WRITERS], NULL, reader, NULL);
  for (int i = 0; i <= WRITERS; i++) pthread_join(threads[i], NULL);
}
