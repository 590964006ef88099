// A caller that times out frees its request, and the slow worker then writes the answer into it.
// preemptions: 0
// runs: 13
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

struct request {
  int answer;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t completed = PTHREAD_COND_INITIALIZER;
static struct request *pending;

static void *answer(void *unused) {
  pthread_mutex_lock(&lock);
  if (pending) pending->answer = 200;
  pthread_cond_broadcast(&completed);
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  struct request *request = pending = calloc(1, sizeof *request);
  struct timespec deadline = {.tv_sec = time(NULL) + 3};
  pthread_t worker;
  pthread_create(&worker, NULL, answer, NULL);

  pthread_mutex_lock(&lock);
  while (!request->answer && pthread_cond_timedwait(&completed, &lock, &deadline) == 0) continue;
#ifdef FIXED
  pending = NULL;
#endif
  pthread_mutex_unlock(&lock);
  free(request);
  pthread_join(worker, NULL);
}
