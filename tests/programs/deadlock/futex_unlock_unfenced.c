// A futex lock is freed with a release store, and its holder then looks for sleepers. It can miss
// one that has just seen the lock held. It needs weak memory, and x86's is enough.
// preemptions: 2
// runs: 17
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef FIXED
#define UNLOCK memory_order_seq_cst
#else
#define UNLOCK memory_order_release
#endif

static atomic_int locked, sleepers;

static void *pass_through(void *unused) {
  while (atomic_exchange(&locked, 1)) {
    sleepers++;
    syscall(SYS_futex, &locked, FUTEX_WAIT_PRIVATE, 1, NULL);
    sleepers--;
  }
  atomic_store_explicit(&locked, 0, UNLOCK);
  if (sleepers) syscall(SYS_futex, &locked, FUTEX_WAKE_PRIVATE, 1);
  return unused;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, pass_through, NULL);
  pass_through(NULL);
  pthread_join(other, NULL);
}
