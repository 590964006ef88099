// Epoch reclamation that frees after one advance instead of two. A reader that entered in the
// current epoch does not hold that advance up, and can still have the retired node.
// preemptions: 2
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { OUTSIDE = -1 };
static atomic_int epoch, reader_epoch = OUTSIDE;
static int *_Atomic shared;
atomic_int value_seen;

static int advance(void) {
  int now = epoch, announced = reader_epoch;
  if (announced != OUTSIDE && announced != now) return 0;
  epoch = now + 1;
  return 1;
}

static void *read_value(void *unused) {
  reader_epoch = epoch;
  value_seen = *shared;
  reader_epoch = OUTSIDE;
  return unused;
}

static void *replace_value(void *unused) {
  for (int housekeeping = 0; housekeeping < 5; housekeeping++) advance();
  int *retired = atomic_exchange(&shared, calloc(1, sizeof(int)));
  int safe = advance();
#ifdef FIXED
  safe = safe && advance();
#endif
  if (!safe) return retired;
  free(retired);
  return unused;
}

int main(void) {
  shared = calloc(1, sizeof(int));
  pthread_t reader, replacer;
  void *left_over;
  pthread_create(&reader, NULL, read_value, NULL);
  pthread_create(&replacer, NULL, replace_value, NULL);
  pthread_join(reader, NULL);
  pthread_join(replacer, &left_over);
  free(left_over);
  free(shared);
}
