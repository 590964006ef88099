// Two bit-fields have a lock each, but share one memory location.
// preemptions: 1
// runs: 11
#include <pthread.h>

struct socket {
  pthread_mutex_t receive_lock, send_lock;
  unsigned receive_closed : 1;
#ifdef FIXED
  unsigned : 0;
#endif
  unsigned send_closed : 1;
};

static void *close_receiving(void *argument) {
  struct socket *socket = argument;
  pthread_mutex_lock(&socket->receive_lock);
  socket->receive_closed = 1;
  pthread_mutex_unlock(&socket->receive_lock);
  return NULL;
}

static void *close_sending(void *argument) {
  struct socket *socket = argument;
  pthread_mutex_lock(&socket->send_lock);
  socket->send_closed = 1;
  pthread_mutex_unlock(&socket->send_lock);
  return NULL;
}

int main(void) {
  struct socket socket = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
  pthread_t receiver, sender;
  pthread_create(&receiver, NULL, close_receiving, &socket);
  pthread_create(&sender, NULL, close_sending, &socket);
  pthread_join(receiver, NULL);
  pthread_join(sender, NULL);
}
