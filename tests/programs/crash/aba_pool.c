// ABA in a lock-free free list: a taker that is overtaken while the first buffer goes out and comes
// back installs a stale successor, and a buffer gets two owners. The fix counts changes in the
// head.
// preemptions: 1
// runs: 27
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum { BUFFERS = 6, INDEX_MASK = 0xff };
#ifdef FIXED
enum { TAG_STEP = 0x100 };
#else
enum { TAG_STEP = 0 };
#endif

static atomic_uint head, next[BUFFERS], owned[BUFFERS];

static unsigned pointing_at(unsigned index, unsigned old_head) {
  return ((old_head & ~INDEX_MASK) + TAG_STEP) | index;
}

static unsigned take(void) {
  unsigned seen = head;
  while (!atomic_compare_exchange_strong(&head, &seen, pointing_at(next[seen & INDEX_MASK], seen)))
    continue;
  unsigned buffer = seen & INDEX_MASK;
  unsigned was_owned = atomic_exchange(&owned[buffer], 1);
  assert(!was_owned);
  return buffer;
}

static void give_back(unsigned buffer) {
  owned[buffer] = 0;
  unsigned seen = head;
  do next[buffer] = seen & INDEX_MASK;
  while (!atomic_compare_exchange_strong(&head, &seen, pointing_at(buffer, seen)));
}

static void *receive(void *unused) {
  take();
  take();
  return unused;
}

static void *transcode(void *unused) {
  unsigned source = take();
  take();
  give_back(source);
  return unused;
}

int main(void) {
  for (unsigned i = 0; i < BUFFERS; i++) next[i] = i + 1;
  pthread_t receiver, transcoder;
  pthread_create(&receiver, NULL, receive, NULL);
  pthread_create(&transcoder, NULL, transcode, NULL);
  pthread_join(receiver, NULL);
  pthread_join(transcoder, NULL);
}
