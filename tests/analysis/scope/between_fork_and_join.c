// forked: work
#include <pthread.h>
int total; // scope

static void *work(void *unused) {
  total++; // scope
  return NULL;
}
static void before(void) { total = 1; }
static void meanwhile(void) { total += 2; } // scope
static void start(pthread_t *thread) { pthread_create(thread, NULL, work, NULL); }
static void finish(pthread_t thread) { pthread_join(thread, NULL); }

int main(int count, char **words) {
  pthread_t threads[8];
  before();
  for (int i = 0; i < count; i++)
    start(&threads[i]);
  meanwhile();
  for (int i = 0; i < count; i++) {
    finish(threads[i]);
    total--; // scope
  }
  total *= 3;
  pthread_create(&threads[0], NULL, work, NULL);
  pthread_detach(threads[0]);
  total /= 3; // scope
}
