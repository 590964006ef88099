// An administrator's session on standard input can reload the configuration, which frees the old
// one while a request may be using it.
// preemptions: 1
// runs: 1406
// input: b"login admin\nreload\n"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct configuration {
  int limit;
};

static struct configuration *_Atomic active;
atomic_int granted;

static void *handle_request(void *unused) {
  granted = active->limit;
  return unused;
}

static void *console(void *unused) {
  char line[32];
  int administrator = 0;
  for (int lines = 0; lines < 4 && fgets(line, sizeof line, stdin); lines++) {
    if (strncmp(line, "login admin", 11) == 0) administrator = 1;
    if (!administrator || strncmp(line, "reload", 6) != 0) continue;
    struct configuration *old = atomic_exchange(&active, calloc(1, sizeof *old));
#ifdef FIXED
    return old; // Freed once the requests have ended.
#else
    free(old);
    break;
#endif
  }
  return unused;
}

int main(void) {
  active = calloc(1, sizeof(struct configuration));
  pthread_t handler, administrator;
  void *retired;
  pthread_create(&handler, NULL, handle_request, NULL);
  pthread_create(&administrator, NULL, console, NULL);
  pthread_join(handler, NULL);
  pthread_join(administrator, &retired);
  free(retired);
  free(active);
}
