// The worker is started before the logger that it uses is installed, and dereferences null.
// preemptions: 1
// runs: 3
#include <pthread.h>
#include <stdatomic.h>

struct logger {
  atomic_int lines;
};

static struct logger console;
struct logger *_Atomic logger;

static void *work(void *unused) {
  logger->lines++;
  return unused;
}

int main(void) {
  pthread_t worker;
#ifdef FIXED
  logger = &console;
  pthread_create(&worker, NULL, work, NULL);
#else
  pthread_create(&worker, NULL, work, NULL);
  logger = &console;
#endif
  pthread_join(worker, NULL);
}
