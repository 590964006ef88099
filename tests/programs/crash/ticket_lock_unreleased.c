// A ticket lock is passed on with a relaxed store, so the next holder can see the balance as it was
// before, and a deposit is lost. It needs weak memory.
// preemptions: 0
// runs: 4
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#ifdef FIXED
#define PASS_ON memory_order_release
#else
#define PASS_ON memory_order_relaxed
#endif

enum { THREADS = 3 };
static atomic_uint tickets, serving;
// It is atomic so that it can be shown without the lock.
static atomic_int balance;

static void *deposit(void *unused) {
  unsigned ticket = atomic_fetch_add_explicit(&tickets, 1, memory_order_relaxed);
  while (atomic_load_explicit(&serving, memory_order_acquire) != ticket) sched_yield();
  int before = atomic_load_explicit(&balance, memory_order_relaxed);
  atomic_store_explicit(&balance, before + 1, memory_order_relaxed);
  atomic_store_explicit(&serving, ticket + 1, PASS_ON);
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, deposit, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  assert(balance == THREADS);
}
