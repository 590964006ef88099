// forked: work
#include <threads.h>
mtx_t lock;
int total; // scope

static int work(void *unused) {
  mtx_lock(&lock);
  total++;
  mtx_unlock(&lock);
  total--; // scope
  return 0;
}

int main(void) {
  thrd_t thread;
  mtx_init(&lock, mtx_plain);
  thrd_create(&thread, work, NULL);
  thrd_join(thread, NULL);
  return total;
}
