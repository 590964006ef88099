// Asserts that it finds everything as a new process would, and then changes all of it. The first
// input byte says how much heap to use.
#include <assert.h>
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile int initialised = 7, zeroed[1 << 18];
_Thread_local volatile int own = 3;
char *volatile from_start_up;

__attribute__((constructor)) static void start_up(void) { from_start_up = strdup("fresh"); }

static void *use_own(void *unused) {
  assert(own++ == 3 && errno == 0);
  errno = EINVAL;
  return unused;
}

int main(int argc, char **argv) {
  size_t amount = getchar() & 0xff, size = amount << 12;
  assert(initialised++ == 7 && !zeroed[amount << 10]++ && own++ == 3);
  assert(!strcmp(from_start_up, "fresh") && !strcmp(argv[1], "argument") && !getenv("LEFT_OVER"));
  assert(rand() == 1804289383 && fegetround() == FE_TONEAREST);
  from_start_up[0] = argv[1][0] = 'x';
  setenv("LEFT_OVER", "1", 1);
  fesetround(FE_UPWARD);
  for (int round = 0; round < 3; round++) {
    volatile char *block = calloc(size + 1, 1);
    for (size_t at = 0; at <= size; at += 512) assert(!block[at]++);
    free((char *)block);
    pthread_t thread;
    pthread_create(&thread, NULL, use_own, NULL);
    pthread_join(thread, NULL);
  }
  if (amount % 16 == 5) abort();
  return 42;
}
