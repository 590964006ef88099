// forked: work
#include <pthread.h>
#include <stdlib.h>
struct state {
  int limit, count;
};
struct state state; // scope
int step;
_Thread_local int mine;

static void *work(void *unused) {
  int *scratch = malloc(sizeof *scratch);
  *scratch = step;
  mine = state.limit;
  state.count++; // scope
  int copy = state.count; // scope
  *scratch = copy + 1; // scope
  free(scratch);
  return NULL;
}

int main(void) {
  pthread_t thread;
  step = state.limit = 4;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
