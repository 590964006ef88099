// Preloaded into a peer's target, this counts the runs that start a thread. The count is the first
// eight bytes of the file that THREAD_COUNTER names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_ulong *threaded_runs;
static atomic_bool counted;
static typeof(pthread_create) *create;

__attribute__((constructor)) static void attach(void) {
  int file = open(getenv("THREAD_COUNTER"), O_RDWR);
  threaded_runs = mmap(NULL, sizeof *threaded_runs, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  create = dlsym(RTLD_NEXT, "pthread_create");
}

void thread_counter_next_run(void) { counted = 0; }

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
  if (!atomic_exchange(&counted, 1)) ++*threaded_runs;
  return create(thread, attributes, body, argument);
}
