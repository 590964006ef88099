// A try-lock for readers and writers keeps its reader count in two bits. Four readers at once wrap
// the count to zero, and a writer walks in on them.
// preemptions: 4
// runs: 68
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum { READERS = 4, WRITER_BIT = 0x100 };
#ifdef FIXED
enum { COUNT_MASK = 0xff };
#else
enum { COUNT_MASK = 0x3 };
#endif

static atomic_int state, reading;

static void *read_table(void *unused) {
  if (!(state++ & WRITER_BIT)) {
    reading++;
    reading--;
  }
  state--;
  return unused;
}

static void *write_table(void *unused) {
  if (!(atomic_fetch_or(&state, WRITER_BIT) & COUNT_MASK)) assert(reading == 0);
  state &= ~WRITER_BIT;
  return unused;
}

int main(void) {
  pthread_t writer, readers[READERS];
  pthread_create(&writer, NULL, write_table, NULL);
  for (int i = 0; i < READERS; i++) pthread_create(&readers[i], NULL, read_table, NULL);
  for (int i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
  pthread_join(writer, NULL);
}
