// Peterson's lock with its two stores in the wrong order lets both threads in.
// preemptions: 2
// runs: 72
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_int interested[2], turn, inside;

static void *contend(void *argument) {
  int self = *(int *)argument, other = 1 - self;
#ifdef FIXED
  interested[self] = 1;
  turn = other;
#else
  turn = other;
  interested[self] = 1;
#endif
  while (interested[other] && turn == other) sched_yield();
  int company = inside++;
  assert(company == 0);
  inside--;
  interested[self] = 0;
  return NULL;
}

int main(void) {
  int numbers[] = {0, 1};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, contend, &numbers[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
