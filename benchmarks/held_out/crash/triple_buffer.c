// The renderer of a triple buffer swaps its back buffer with a load and a store. If the display
// swaps in between, both end up with the same buffer.
// preemptions: 1
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_int middle = 1;
static int back = 0, front = 2;

static void *render(void *unused) {
  for (int frame = 0; frame < 12; frame++) {
#ifndef FIXED
    if (frame == 9) { // The path for a key frame.
      int spare = middle;
      middle = back;
      back = spare;
      continue;
    }
#endif
    back = atomic_exchange(&middle, back);
  }
  return unused;
}

static void *display(void *unused) {
  front = atomic_exchange(&middle, front);
  return unused;
}

int main(void) {
  pthread_t renderer, screen;
  pthread_create(&renderer, NULL, render, NULL);
  pthread_create(&screen, NULL, display, NULL);
  pthread_join(renderer, NULL);
  pthread_join(screen, NULL);
  assert(back != middle && middle != front && front != back);
}
