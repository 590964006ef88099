// Two threads each run one line of a script from standard input. Only `swap` takes two locks, in
// the order of its arguments, so the script needs two opposite swaps.
// preemptions: 1
// runs: 7838
// input: b"swap ab\nswap ba\n"
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 4, LINE = 16 };
static pthread_mutex_t locks[CELLS];
static int cells[CELLS];

static void *run_line(void *argument) {
  const char *line = argument;
  unsigned left = line[5] - 'a', right = line[6] - 'a';
  if (strncmp(line, "swap ", 5) != 0) return NULL;
  if (left >= CELLS || right >= CELLS || left == right) return NULL;
#ifdef FIXED
  if (right < left) left = line[6] - 'a', right = line[5] - 'a';
#endif
  pthread_mutex_lock(&locks[left]);
  pthread_mutex_lock(&locks[right]);
  int kept = cells[left];
  cells[left] = cells[right];
  cells[right] = kept;
  pthread_mutex_unlock(&locks[right]);
  pthread_mutex_unlock(&locks[left]);
  return NULL;
}

int main(void) {
  char lines[2][LINE] = {""};
  if (!fgets(lines[0], LINE, stdin) || !fgets(lines[1], LINE, stdin)) return 1;
  for (int i = 0; i < CELLS; i++) pthread_mutex_init(&locks[i], NULL);
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, run_line, lines[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
