// Bugs among many steps that have nothing to do with them. The argument picks one.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define RESET(counter) (*(int *)(counter) = 0)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
struct job {
  int errors;
} *shared;
int rounds, queued, closed;

static void take_turns(void) {
  for (int i = 0; i < 300; i++) {
    pthread_mutex_lock(&lock);
    rounds++;
    pthread_mutex_unlock(&lock);
  }
}

static void *count_error(void *argument) {
  struct job *own = argument;
  take_turns();
  own->errors++;
  return NULL;
}

static void *reset(void *argument) {
  take_turns();
  RESET(argument);
  return NULL;
}

static void *consume(void *unused) {
  pthread_mutex_lock(&lock);
  for (int taken = 0; taken < 4; taken++, queued--) {
    while (!queued) pthread_cond_wait(&changed, &lock);
    pthread_cond_signal(&changed);
  }
  while (!closed) pthread_cond_wait(&changed, &lock);  // never told
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void *produce(void *unused) {
  pthread_mutex_lock(&lock);
  for (int given = 0; given < 4; given++) {
    queued++;
    pthread_cond_signal(&changed);
    while (queued) pthread_cond_wait(&changed, &lock);
  }
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);  // to close
  closed = 1;
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void together(void *one(void *), void *other(void *)) {
  pthread_t threads[2];
  pthread_create(&threads[0], NULL, one, shared);
  pthread_create(&threads[1], NULL, other, shared);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
  shared = calloc(1, sizeof *shared);
  if (!strcmp(argv[1], "race")) together(count_error, reset);
  if (!strcmp(argv[1], "no-signal")) together(consume, produce);
}
