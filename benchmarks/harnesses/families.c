// Programs whose executions can be counted: `families FAMILY N`.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_int cell;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int size;
int guarded;

static void *read_cell(void *unused) { return (char *)unused + cell; }
static void *write_cell(void *unused) { return cell = 1, unused; }

static void *take_lock(void *unused) {
  pthread_mutex_lock(&lock);
  guarded++;
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *increment(void *unused) {
  for (int i = 0; i < size; i++) cell++;
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 3 || (size = atoi(argv[2])) > 32) return 2;
  pthread_t threads[33];
  int count = 0;
  if (!strcmp(argv[1], "readers")) {
    pthread_create(&threads[count++], NULL, write_cell, NULL);
    while (count <= size) pthread_create(&threads[count++], NULL, read_cell, NULL);
  } else if (!strcmp(argv[1], "lock")) {
    while (count < size) pthread_create(&threads[count++], NULL, take_lock, NULL);
  } else {
    while (count < 2) pthread_create(&threads[count++], NULL, increment, NULL);
  }
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
