// A server thread that starts before any input: in a constructor, or with -DHARNESS in
// LLVMFuzzerInitialize. Unless -DFIXED, it announces an answer before it has stored it.
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

static sem_t started, asked, answered;
static atomic_int answer;

static void *serve(void *unused) {
  for (sem_post(&started); !sem_wait(&asked);) {
#ifdef FIXED
    answer++;
    sem_post(&answered);
#else
    sem_post(&answered);
    answer++;
#endif
  }
  return unused;
}

static int start_server(void) {
  pthread_t thread;
  sem_init(&started, 0, 0);
  sem_init(&asked, 0, 0);
  sem_init(&answered, 0, 0);
  pthread_create(&thread, NULL, serve, NULL);
  return sem_wait(&started);
}

static int ask(void) {
  int before = answer;
  sem_post(&asked);
  sem_wait(&answered);
  assert(answer == before + 1);
  return 0;
}

#ifdef HARNESS
int LLVMFuzzerInitialize(int *argc, char ***argv) { return start_server(); }
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return ask(); }
#else
__attribute__((constructor)) static void before_main(void) { start_server(); }
int main(void) { return ask(); }
#endif
