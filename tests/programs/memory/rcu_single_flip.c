// A grace period flips the phase once and waits for the old phase's readers. A reader that picked
// its phase before one grace period and registers after it is missed by the next.
// preemptions: 3
// runs: 394
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

atomic_int hops;
static atomic_int phase, readers[2];
static int *_Atomic route;

static void flip_and_wait(void) {
  int old = atomic_fetch_xor(&phase, 1);
  while (readers[old] > 0) sched_yield();
}

static void *forward(void *unused) {
  int mine = phase;
  readers[mine]++;
  hops = *route;
  readers[mine]--;
  return unused;
}

static void *reroute(void *unused) {
  for (int update = 0; update < 2; update++) {
    int *old = atomic_exchange(&route, calloc(1, sizeof(int)));
    flip_and_wait();
#ifdef FIXED
    flip_and_wait();
#endif
    free(old);
  }
  return unused;
}

int main(void) {
  route = calloc(1, sizeof(int));
  pthread_t forwarder, router;
  pthread_create(&forwarder, NULL, forward, NULL);
  pthread_create(&router, NULL, reroute, NULL);
  pthread_join(forwarder, NULL);
  pthread_join(router, NULL);
  free(route);
}
