// Reads standard input. It has many paths, so that a campaign keeps saving inputs.
// An input that starts with an odd byte starts two threads.
// -DDEADLOCK and -DCRASH each add one bug; -DPADDING changes the build and nothing else.
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t account = PTHREAD_MUTEX_INITIALIZER;
static int balance;
static volatile int sink;

#ifdef PADDING
int padding(int x) { return x * sink; }
#endif

static void *deposit(void *second) {
  pthread_mutex_t *outer = &left, *inner = &right;
#ifdef DEADLOCK
  if (second) outer = &right, inner = &left;
#endif
  pthread_mutex_lock(outer);
  pthread_mutex_lock(inner);
  pthread_mutex_unlock(inner);
  pthread_mutex_unlock(outer);

  pthread_mutex_lock(&account);
  int seen = balance;
#ifdef CRASH
  pthread_mutex_unlock(&account);
  pthread_mutex_lock(&account);
#endif
  balance = seen + 1;
  pthread_mutex_unlock(&account);
  return 0;
}

#define ROOM(n)                                                                                    \
  case n:                                                                                          \
    if (next % 8 == (n) % 8) sink = n;                                                             \
    else sink += n;                                                                                \
    break;
#define ROOMS(n) ROOM(n) ROOM(n + 1) ROOM(n + 2) ROOM(n + 3)
#define FLOOR(n) ROOMS(n) ROOMS(n + 4) ROOMS(n + 8) ROOMS(n + 12)

static void walk(unsigned char room, unsigned char next) {
  switch (room) { FLOOR('@') FLOOR('P') }
}

// No search finds these by itself: whoever has one in its queue was given it.
static void open_vaults(const unsigned char *data, long size) {
  uint64_t hash = 0xcbf29ce484222325;
  for (long i = 0; i < size; i++) hash = (hash ^ data[i]) * 0x100000001b3;
  if (hash == 0x3ce95cf00c03ceb8) sink = sink * 3; // "north vault"
  if (hash == 0xe6c615822dd5123f) sink = sink * 5; // "polar vault"
}

int main(void) {
  unsigned char data[64];
  long size = read(0, data, sizeof data);
  open_vaults(data, size);
  for (long i = 1; i + 1 < size; i += 2) walk(data[i], data[i + 1]);
  if (size > 0 && data[0] % 2) {
    pthread_t one, two;
    pthread_create(&one, 0, deposit, 0);
    pthread_create(&two, 0, deposit, &one);
    pthread_join(one, 0);
    pthread_join(two, 0);
    assert(balance == 2);
  }
  return 0;
}
