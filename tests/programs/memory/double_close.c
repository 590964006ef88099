// Two threads close a connection. The buffer is fetched and cleared in separate critical sections,
// so both can free it.
// preemptions: 1
// runs: 3
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *receive_buffer;

static void *close_connection(void *unused) {
  pthread_mutex_lock(&lock);
  char *buffer = receive_buffer;
#ifdef FIXED
  receive_buffer = NULL;
#endif
  pthread_mutex_unlock(&lock);

  free(buffer);

  pthread_mutex_lock(&lock);
  receive_buffer = NULL;
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  receive_buffer = malloc(256);
  pthread_t on_error, on_shutdown;
  pthread_create(&on_error, NULL, close_connection, NULL);
  pthread_create(&on_shutdown, NULL, close_connection, NULL);
  pthread_join(on_error, NULL);
  pthread_join(on_shutdown, NULL);
}
