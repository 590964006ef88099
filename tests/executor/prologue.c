// Works for a while before it reads its input. Its argument adds something to that work. The exit
// status depends on all of it, on the input, on the schedule and on the heap's addresses.
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

static unsigned *table, status;
static int polls;
static volatile unsigned turn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note(unsigned long value) { status = status * 31 + value; }

static void *work(void *argument) {
  for (int i = 0; i < polls; i++) sched_yield();
  pthread_mutex_lock(&lock);
  note((long)argument + table[turn++]++);
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(int count, char **arguments) {
  const char *way = arguments[1];
  FILE *settings = fopen("settings", "r");
  if (!settings) return 7;
  note(fgetc(settings));
  if (strcmp(way, "keeps-a-file")) fclose(settings), settings = NULL;
  char *page = strcmp(way, "maps") ? calloc(1, 1) : mmap(0, 1, 3, MAP_PRIVATE | MAP_ANON, -1, 0);
  table = malloc(256 * sizeof *table);
  for (unsigned i = 0; i < 100000; i++) {
    table[i % 256] = table[i * 7 % 256 % (i + 1)] * (i > 255) + i;
    if (i % 1000 == 0) free(strdup(way)), note(turn);
  }
  if (!strcmp(way, "draws")) getrandom(&status, sizeof status, 0);
  if (!strcmp(way, "polls")) polls = 60;
  for (int i = 0; i < polls * 300; i++) pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
  if (!strcmp(way, "sleeps")) usleep(10);
  if (!strcmp(way, "writes")) note(open("made", O_CREAT | O_EXCL | O_WRONLY, 0600));

  int first = getchar();
  note(first + page[0]++ + (settings ? fgetc(settings) : 0));
  note((long)strdup(way));
  pthread_t threads[2];
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  assert(first != '!' || turn != 1);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  return status & 0xffffff;
}
