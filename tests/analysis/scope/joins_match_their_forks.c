// forked: long_lived short_lived
#include <pthread.h>
int total; // scope

static void *short_lived(void *unused) { return NULL; }
static void *long_lived(void *unused) {
  total++; // scope
  return NULL;
}

int main(void) {
  pthread_t slow, quick;
  pthread_create(&slow, NULL, long_lived, NULL);
  pthread_create(&quick, NULL, short_lived, NULL);
  pthread_join(quick, NULL);
  total = 1; // scope
  pthread_join(slow, NULL);
  total = 2;
}
