// In a bounded queue with a turn for each cell, the consumer hands a cell back without releasing
// it. Its clearing of the cell can then wipe out the next lap's item. It needs weak memory.
// preemptions: 0
// runs: 6
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#ifdef FIXED
#define HAND_BACK memory_order_release
#else
#define HAND_BACK memory_order_relaxed
#endif

enum { CELLS = 2, PRODUCERS = 2, EACH = 2 };
static struct cell {
  atomic_int turn, item;
} cells[CELLS];
static atomic_int tickets;

static struct cell *await_turn(int ticket, int is_full) {
  struct cell *cell = &cells[ticket % CELLS];
  int turn = 2 * (ticket / CELLS) + is_full;
  while (atomic_load_explicit(&cell->turn, memory_order_acquire) != turn) sched_yield();
  return cell;
}

static void *produce(void *unused) {
  for (int i = 0; i < EACH; i++) {
    struct cell *cell = await_turn(atomic_fetch_add_explicit(&tickets, 1, memory_order_relaxed), 0);
    atomic_store_explicit(&cell->item, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->turn, 1, memory_order_release);
  }
  return unused;
}

int main(void) {
  pthread_t producers[PRODUCERS];
  for (int i = 0; i < PRODUCERS; i++) pthread_create(&producers[i], NULL, produce, NULL);
  for (int ticket = 0; ticket < PRODUCERS * EACH; ticket++) {
    struct cell *cell = await_turn(ticket, 1);
    int item = atomic_load_explicit(&cell->item, memory_order_relaxed);
    assert(item);
    atomic_store_explicit(&cell->item, 0, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->turn, 1, HAND_BACK);
  }
  for (int i = 0; i < PRODUCERS; i++) pthread_join(producers[i], NULL);
}
