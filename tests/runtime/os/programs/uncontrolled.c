// Makes a call that muzz cannot control, and has a race that -DFIXED mends.
#include "cases.h"

#include <sys/sem.h>

#ifdef FIXED
_Atomic
#endif
int counter;

THREAD(count) {
  counter++;
  return NULL;
}

int main(void) {
  pthread_t first = start(count, NULL), second = start(count, NULL);
  // There is no such set, so the real call fails at once. A real one might wait for a stranger.
  semtimedop(-1, &(struct sembuf){0, -1, 0}, 1, NULL);
  join(first), join(second);
  return !counter;
}
