// Preloaded into a peer's target, this counts the runs that start a thread or, since one may be
// left from an earlier run, that signal one. The count is the first eight bytes of the file
// that THREAD_COUNTER names.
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
static typeof(pthread_cond_signal) *wake;

__attribute__((constructor)) static void attach(void) {
  int file = open(getenv("THREAD_COUNTER"), O_RDWR);
  threaded_runs = mmap(NULL, sizeof *threaded_runs, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  create = dlsym(RTLD_NEXT, "pthread_create");
  wake = dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2");
}

void thread_counter_next_run(void) { counted = 0; }

static void count(void) {
  if (!counted && !atomic_exchange(&counted, 1)) ++*threaded_runs;
}

int pthread_cond_signal(pthread_cond_t *condition) {
  count();
  return wake(condition);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
  count();
  return create(thread, attributes, body, argument);
}
