// The loader announces its table before it has filled the last entry. The window opens only after
// sixty other steps, by when a reader that was picked at random has long looked and gone.
// preemptions: 1
// runs: 11
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum { ROUTES = 60 };
static atomic_int routes[ROUTES], default_route, ready;

static void *load(void *unused) {
  for (int i = 0; i < ROUTES; i++) routes[i] = i + 1;
#ifdef FIXED
  default_route = routes[0];
  ready = 1;
#else
  ready = 1;
  default_route = routes[0];
#endif
  return unused;
}

static void *route_packet(void *unused) {
  if (ready) assert(default_route != 0);
  return unused;
}

int main(void) {
  pthread_t loader, router;
  pthread_create(&loader, NULL, load, NULL);
  pthread_create(&router, NULL, route_packet, NULL);
  pthread_join(loader, NULL);
  pthread_join(router, NULL);
}
