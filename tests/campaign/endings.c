// Ends in the way that the first byte of its input, or of the file `behaviour`, asks for.
// With neither, two threads settle an account. -DBUG lets one of them overdraw it.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;
static volatile unsigned long turns;

static void *withdraw(void *unused) {
  pthread_mutex_lock(&lock);
  int enough = balance >= 100;
#ifdef BUG
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
#endif
  if (enough) balance -= 100;
  assert(balance >= 0);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *rest(void *unused) { return unused; }

static void *count_for_ever(void *unused) {
  for (;;) turns++;
  return unused;
}

static void two(void *(*routine)(void *)) {
  pthread_t one, other;
  pthread_create(&one, NULL, routine, NULL);
  pthread_create(&other, NULL, routine, NULL);
  pthread_join(one, NULL);
  pthread_join(other, NULL);
}

int main(int count, char **words) {
  FILE *file = fopen("behaviour", "r");
  int behaviour = file ? fgetc(file) : count > 1 && !strcmp(words[1], "-") ? getchar() : 0;
  if (behaviour == 'u') return fputs("usage: endings [-]\n", stderr), 2;
  if (behaviour == 'q') return 0;
  if (behaviour == 'a') abort();
  two(behaviour == 'r' ? rest : behaviour == 'c' ? count_for_ever : withdraw);
  if (behaviour == 'l') abort();
  return behaviour == 'e';
}
