// forked: work
#include <pthread.h>
pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
int total; // scope
int guarded;

static void enter(void) { pthread_mutex_lock(&outer); }
static void leave(void) { pthread_mutex_unlock(&outer); }
static void only_unlocked_alone(void) { guarded++; }
static void drops_the_lock(void) {
  guarded++;
  leave();
  total++; // scope
  enter();
}

static void *work(void *careful) {
  enter();
  only_unlocked_alone();
  pthread_mutex_lock(&inner);
  pthread_mutex_unlock(&inner);
  guarded++;
  drops_the_lock();
  leave();
  total++; // scope
  if (careful) enter();
  total++; // scope
  if (careful) leave();
  return NULL;
}

int main(void) {
  pthread_t thread;
  only_unlocked_alone();
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
