// Cancelling a timer takes it off the list and waits for a callback that is running. But that
// callback arms the timer again, so it fires once more after its owner has freed it.
// preemptions: 1
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

struct timer {
  int fired;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static struct timer *armed, *running;

static void arm(struct timer *timer) {
  pthread_mutex_lock(&lock);
  armed = timer;
  pthread_mutex_unlock(&lock);
}

static void cancel(struct timer *timer) {
  pthread_mutex_lock(&lock);
  armed = NULL;
  while (running == timer) pthread_cond_wait(&idle, &lock);
#ifdef FIXED
  armed = NULL;
#endif
  pthread_mutex_unlock(&lock);
}

static void *tick(void *unused) {
  for (int i = 0; i < 4; i++) {
    pthread_mutex_lock(&lock);
    struct timer *due = running = armed;
    armed = NULL;
    pthread_mutex_unlock(&lock);
    if (due && ++due->fired < 10) arm(due);
    pthread_mutex_lock(&lock);
    running = NULL;
    pthread_cond_broadcast(&idle);
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

int main(void) {
  struct timer *heartbeat = calloc(1, sizeof *heartbeat);
  pthread_t clock;
  arm(heartbeat);
  pthread_create(&clock, NULL, tick, NULL);
  cancel(heartbeat);
  free(heartbeat);
  pthread_join(clock, NULL);
}
