// A reader protects a pointer with a hazard slot and checks that it is still current. If it is not,
// the reader protects the new one but does not check again.
// preemptions: 3
// runs: 146
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { UPDATES = 2 };
static int *_Atomic current, *_Atomic hazard;
static int *deferred[UPDATES];
atomic_int observed;

static void *read_setting(void *unused) {
  int *setting = current;
  hazard = setting;
#ifdef FIXED
  while (current != setting) hazard = setting = current;
#else
  if (current != setting) hazard = setting = current;
#endif
  observed = *setting;
  hazard = NULL;
  return unused;
}

static void *update_setting(void *unused) {
  for (int i = 0; i < UPDATES; i++) {
    int *old = atomic_exchange(&current, calloc(1, sizeof(int)));
    if (hazard == old)
      deferred[i] = old;
    else
      free(old);
  }
  return unused;
}

int main(void) {
  current = calloc(1, sizeof(int));
  pthread_t reader, updater;
  pthread_create(&reader, NULL, read_setting, NULL);
  pthread_create(&updater, NULL, update_setting, NULL);
  pthread_join(reader, NULL);
  pthread_join(updater, NULL);
  for (int i = 0; i < UPDATES; i++) free(deferred[i]);
  free(current);
}
