// A producer skips the signal if it sees no waiter, but has no fence between adding the work and
// that look. It needs weak memory, and x86's is enough.
// preemptions: 0
// runs: 5
#include <pthread.h>
#include <stdatomic.h>

static atomic_int has_work, waiters;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER;

static void *work(void *unused) {
  pthread_mutex_lock(&lock);
  waiters++;
  while (!has_work) pthread_cond_wait(&arrival, &lock);
  waiters--;
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  atomic_store_explicit(&has_work, 1, memory_order_release);
#ifdef FIXED
  atomic_thread_fence(memory_order_seq_cst);
#endif
  if (atomic_load_explicit(&waiters, memory_order_acquire)) {
    pthread_mutex_lock(&lock);
    pthread_cond_signal(&arrival);
    pthread_mutex_unlock(&lock);
  }
  pthread_join(worker, NULL);
}
