// A sleep of one second stands in for waiting until the server listens.
// preemptions: 0
// runs: 5
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int listening;

static void *serve(void *unused) {
  listening = 1;
  return unused;
}

int main(void) {
  pthread_t server;
  pthread_create(&server, NULL, serve, NULL);
  sleep(1);
#ifdef FIXED
  while (!listening) sleep(1);
#endif
  assert(listening);
  pthread_join(server, NULL);
}
