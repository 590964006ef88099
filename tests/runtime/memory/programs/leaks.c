/* Loses two blocks, one of them only under some schedules. All others can still be reached. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct node {
  struct node *next;
};

static char *volatile inner;
static _Thread_local void *volatile own;
static void *_Atomic cache;
static atomic_int holding;

__attribute__((noinline)) static void *xmalloc(size_t size) { return calloc(1, size); }

static void *hold(void *unused) {
  void *volatile held = xmalloc(1);
  own = xmalloc(2);
  holding = 1;
  pause();
  return held;
}

static void *fill_cache(void *unused) {
  if (!cache) cache = xmalloc(48);
  return unused;
}

__attribute__((noinline)) static void lose_a_ring(void) {
  struct node *volatile first = xmalloc(24);
  first->next = xmalloc(8);
  first->next->next = first;
}

int main(void) {
  pthread_t holder, filler;
  pthread_create(&holder, NULL, hold, NULL);
  pthread_create(&filler, NULL, fill_cache, NULL);
  fill_cache(NULL);
  pthread_join(filler, NULL);
  while (!holding) continue;
  inner = (char *)xmalloc(100) + 50;
  own = xmalloc(3);
  void **mapped = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  mapped[12345] = xmalloc(4);
  lose_a_ring();
}
