// Two threads bump a plain counter. Nothing ever fails.
// preemptions: 1
// runs: 14
#include <pthread.h>
#include <stdio.h>

#ifdef FIXED
static _Atomic int hits;
#else
static int hits;
#endif

static void *visit(void *unused) {
  hits++;
  return unused;
}

int main(void) {
  pthread_t first, second;
  pthread_create(&first, NULL, visit, NULL);
  pthread_create(&second, NULL, visit, NULL);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  printf("%d hits\n", hits);
}
