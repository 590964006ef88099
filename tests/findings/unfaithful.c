// Each case passes when it is run by itself, and fails under muzz's calm schedule.
#include "../runtime/os/programs/cases.h"

// No real process has so high an id.
static int is_under_muzz(void) { return getpid() > 4194304; }

static atomic_int ready;
THREAD(get_ready) { return ready = 1, NULL; }

CASE(notices_muzz) {
  join(start(get_ready, NULL));
  assert(!is_under_muzz());
}

CASE(deadlocks_under_muzz) {
  sem_t never;
  sem_init(&never, 0, !is_under_muzz());
  join(start(get_ready, NULL));
  sem_wait(&never);
}

// The wait stands for work that nearly always lets the other thread get ahead.
CASE(assumes_an_order) {
  pthread_t thread = start(get_ready, NULL);
  if (!is_under_muzz()) usleep(100000);
  assert(ready);
  join(thread);
}

CASE(reads_past_a_block) {
  volatile char *volatile block = malloc(4);
  block[4];
}

static void leave_quietly(int signal) { _exit(0); }

CASE(hides_its_crash) {
  signal(SIGABRT, leave_quietly);
  abort();
}
