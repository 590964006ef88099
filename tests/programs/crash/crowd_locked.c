// 99 alike writers set `a` and then `b`, each under its own mutex. The one reader must not see `a`
// set without `b`, and can do so only before any writer has finished.
// preemptions: 1
// runs: 4
#include <assert.h>
#include <pthread.h>

enum { WRITERS = 99 };

struct guarded {
  pthread_mutex_t lock;
  int value;
};

static struct guarded a = {PTHREAD_MUTEX_INITIALIZER, 0}, b = {PTHREAD_MUTEX_INITIALIZER, 0};

static void set(struct guarded *variable) {
  pthread_mutex_lock(&variable->lock);
  variable->value = 1;
  pthread_mutex_unlock(&variable->lock);
}

static int get(struct guarded *variable) {
  pthread_mutex_lock(&variable->lock);
  int value = variable->value;
  pthread_mutex_unlock(&variable->lock);
  return value;
}

static void *writer(void *unused) {
#ifdef FIXED
  set(&b);
  set(&a);
#else
  set(&a);
  set(&b);
#endif
  return unused;
}

static void *reader(void *unused) {
  if (get(&a)) assert(get(&b));
  return unused;
}

int main(void) {
  pthread_t crowd[WRITERS], observer;
  for (int i = 0; i < WRITERS; i++) pthread_create(&crowd[i], NULL, writer, NULL);
  pthread_create(&observer, NULL, reader, NULL);
  for (int i = 0; i < WRITERS; i++) pthread_join(crowd[i], NULL);
  pthread_join(observer, NULL);
}
