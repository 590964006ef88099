// forked: threaded
#include <pthread.h>
#include <stdlib.h>
int total; // scope
struct job {
  void *(*inline_step)(void *), *(*thread_step)(void *);
};

static void *direct(void *unused) {
  total = 1;
  return NULL;
}
static void *threaded(void *unused) {
  total = 2; // scope
  return NULL;
}

int main(void) {
  struct job *job = malloc(sizeof *job), copy;
  *job = (struct job){direct, threaded};
  copy = *job;
  copy.inline_step(NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, copy.thread_step, NULL);
  pthread_join(thread, NULL);
}
