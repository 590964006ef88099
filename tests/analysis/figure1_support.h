/* Kept out of figure1.c, whose lines are numbered as in the paper's figure 1. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { HALF = 128 };
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static char *load(const char *path) {
  char *text = calloc(2, HALF);
  if (read(open(path, O_RDONLY), text, 2 * HALF) < 0) exit(2);
  return text;
}

static int is_rejected(const char *text) { return text[sizeof(int)] != 'M'; }
