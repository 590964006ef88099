// Producers swap a linked queue's tail with a relaxed exchange. One's clearing of its own `next`
// can then land after the other's link, and a node is lost. It needs weak memory.
// preemptions: 0
// runs: 7
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#ifdef FIXED
#define SWAP memory_order_acq_rel
#else
#define SWAP memory_order_relaxed
#endif

enum { PRODUCERS = 2 };
static struct node {
  struct node *_Atomic next;
} stub, nodes[PRODUCERS], *_Atomic tail = &stub;

static void *enqueue(void *argument) {
  struct node *node = argument;
  atomic_store_explicit(&node->next, NULL, memory_order_relaxed);
  struct node *previous = atomic_exchange_explicit(&tail, node, SWAP);
  atomic_store_explicit(&previous->next, node, memory_order_release);
  return NULL;
}

int main(void) {
  pthread_t producers[PRODUCERS];
  for (int i = 0; i < PRODUCERS; i++) pthread_create(&producers[i], NULL, enqueue, &nodes[i]);
  for (int i = 0; i < PRODUCERS; i++) pthread_join(producers[i], NULL);
  int length = 0;
  for (struct node *node = stub.next; node; node = node->next) length++;
  assert(length == PRODUCERS);
}
