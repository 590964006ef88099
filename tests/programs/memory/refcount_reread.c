// The reference count is decremented and then read again, by when the other owner may have freed
// it.
// preemptions: 1
// runs: 11
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct message {
  atomic_int references;
  char text[60];
};

static void *release(void *argument) {
  struct message *message = argument;
#ifdef FIXED
  if (--message->references == 0) free(message);
#else
  message->references--;
  if (message->references == 0) free(message);
#endif
  return NULL;
}

int main(void) {
  struct message *message = calloc(1, sizeof *message);
  message->references = 2;
  pthread_t subscribers[2];
  for (int i = 0; i < 2; i++) pthread_create(&subscribers[i], NULL, release, message);
  for (int i = 0; i < 2; i++) pthread_join(subscribers[i], NULL);
}
