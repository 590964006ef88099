// The input is a script for a log's owner: `a` appends and `t` truncates. A follower reads the
// length, and the last record under a second taking of the lock, when it may have been cut off.
// preemptions: 2
// input: b"LOG1aaaaaat"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT = 4 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int *records, length;
int last_seen;

static void resize(int count) {
  pthread_mutex_lock(&lock);
  records = realloc(records, count * sizeof *records);
  while (length < count) records[length++] = count;
  length = count;
  pthread_mutex_unlock(&lock);
}

static void *follow(void *unused) {
  pthread_mutex_lock(&lock);
  int seen = length;
  pthread_mutex_unlock(&lock);
  if (!seen) return unused;
  pthread_mutex_lock(&lock);
#ifdef FIXED
  seen = length;
#endif
  last_seen = records[seen - 1];
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  char script[24] = "";
  if (!fgets(script, sizeof script, stdin) || strncmp(script, "LOG1", 4) != 0) return 1;
  pthread_t follower;
  pthread_create(&follower, NULL, follow, NULL);
  for (char *command = script + 4; *command; command++) {
    if (*command == 'a') resize(length + 1);
    if (*command == 't' && length > KEPT) resize(KEPT);
  }
  pthread_join(follower, NULL);
  free(records);
}
