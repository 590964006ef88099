// A sequence lock whose counter has four bits. A reader that is overtaken by exactly eight updates
// finds the counter unchanged and accepts a torn pair.
// preemptions: 1
// runs: 86
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#ifdef FIXED
enum { SEQUENCE_MASK = 0xffff };
#else
enum { SEQUENCE_MASK = 0xf };
#endif

static atomic_int sequence, sent, received;

static void *update(void *unused) {
  for (int packets = 1; packets <= 8; packets++) {
    sequence = (sequence + 1) & SEQUENCE_MASK;
    sent = packets;
    received = packets;
    sequence = (sequence + 1) & SEQUENCE_MASK;
  }
  return unused;
}

static void *sample(void *unused) {
  int before = sequence;
  int out = sent;
  int in = received;
  if (before % 2 == 0 && sequence == before) assert(out == in);
  return unused;
}

int main(void) {
  pthread_t updater, sampler;
  pthread_create(&updater, NULL, update, NULL);
  pthread_create(&sampler, NULL, sample, NULL);
  pthread_join(updater, NULL);
  pthread_join(sampler, NULL);
}
