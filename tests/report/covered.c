// Each comment at the end of a line says how far a search gets with that line.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
volatile int total, prepared, notes;

__attribute__((constructor)) static void prepare(void) {
  prepared = getenv("PATH") != NULL; // threads
}

static void *add(void *unused) {
  pthread_mutex_lock(&lock);
  total++; // threads
  assert(total);
  pthread_mutex_unlock(&lock); // threads
  return unused;
}

static void *watch(void *unused) {
  pthread_mutex_lock(&lock);                         // never
  while (!total) pthread_cond_wait(&changed, &lock); // never
  pthread_mutex_unlock(&lock);                       // never
  return unused;
}

static void work_alone(void) {
  notes = 1; // alone
}

void unused_by_the_program(void) {
  notes = 2; // never
}

int main(int argc, char **argv) {
  pthread_t threads[3];
  if (getchar() == EOF) { // threads
    work_alone();         // alone
    return 0;
  }
  if (argc > 1) pthread_create(&threads[2], NULL, watch, argv);            // threads
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, add, NULL); // threads
  if (argc == 3) {
    *(volatile int *)(long)notes = 4;
    if (prepared) puts(argv[2]);
  }
  if (total > 2) {                                                         // threads
    notes = 3;                                                             // never
    for (int i = 0; i < argc; i++) puts(argv[i]);                          // never
  }
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL); // threads
  return 0;
}
