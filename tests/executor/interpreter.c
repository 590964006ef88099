// A harness whose input is a threaded program: three threads, and two bytes an instruction.
// The first byte names the thread, and the second the operation and its object. It prints the order
// in which the instructions took effect.
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 3, OBJECTS = 2 };
enum { LOCK, UNLOCK, POST, WAIT, ADD, YIELD, SLEEP };

static pthread_mutex_t locks[OBJECTS];
static sem_t semaphores[OBJECTS];
static atomic_int counters[OBJECTS];
static const uint8_t *code;
static size_t length;

static void *interpret(void *argument) {
  for (size_t at = 0; at + 1 < length; at += 2) {
    if (code[at] != (uintptr_t)argument) continue;
    int object = code[at + 1] % OBJECTS;
    switch (code[at + 1] / OBJECTS) {
    case LOCK: pthread_mutex_lock(&locks[object]); break;
    case UNLOCK: pthread_mutex_unlock(&locks[object]); break;
    case POST: sem_post(&semaphores[object]); break;
    case WAIT: sem_wait(&semaphores[object]); break;
    case ADD: counters[object]++; break;
    case YIELD: sched_yield(); break;
    case SLEEP: usleep(1000 << object); break;
    }
    printf("%zu\n", at / 2);
  }
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pthread_t threads[THREADS];
  code = data, length = size;
  for (int i = 0; i < OBJECTS; i++) sem_init(&semaphores[i], 0, 0);
  for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, interpret, (void *)i);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  return counters[0] + counters[1] < 0;
}
