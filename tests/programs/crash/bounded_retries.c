// A lock-free maximum gives up after losing two races, as if the winner must have been larger.
// preemptions: 3
// runs: 38
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#ifdef FIXED
enum { ATTEMPTS = INT_MAX };
#else
enum { ATTEMPTS = 2 };
#endif

static atomic_int peak;

static void raise_peak(int value) {
  int seen = peak;
  for (int lost = 0; lost < ATTEMPTS && seen < value; lost++)
    if (atomic_compare_exchange_strong(&peak, &seen, value)) return;
}

static void *steady_load(void *unused) {
  for (int value = 1; value <= 3; value++) raise_peak(value);
  return unused;
}

static void *burst(void *unused) {
  raise_peak(100);
  return unused;
}

int main(void) {
  pthread_t steady, bursty;
  pthread_create(&steady, NULL, steady_load, NULL);
  pthread_create(&bursty, NULL, burst, NULL);
  pthread_join(steady, NULL);
  pthread_join(bursty, NULL);
  assert(peak == 100);
}
