// A list walker lets go of one node before it locks the next, which a remover may then free.
// preemptions: 1
// runs: 172
#include <pthread.h>
#include <stdlib.h>

enum { NODES = 16, EXPIRED = 13 };

struct node {
  pthread_mutex_t lock;
  struct node *next;
  int key;
};

static struct node *head;

static void *walk(void *unused) {
  struct node *node = head;
  pthread_mutex_lock(&node->lock);
  for (struct node *next; (next = node->next); node = next) {
#ifdef FIXED
    pthread_mutex_lock(&next->lock);
    pthread_mutex_unlock(&node->lock);
#else
    pthread_mutex_unlock(&node->lock);
    pthread_mutex_lock(&next->lock);
#endif
  }
  pthread_mutex_unlock(&node->lock);
  return unused;
}

static void *expire(void *unused) {
  struct node *before = head, *node;
  pthread_mutex_lock(&before->lock);
  for (;; before = node) {
    node = before->next;
    pthread_mutex_lock(&node->lock);
    if (node->key == EXPIRED) break;
    pthread_mutex_unlock(&before->lock);
  }
  before->next = node->next;
  pthread_mutex_unlock(&node->lock);
  pthread_mutex_unlock(&before->lock);
  free(node);
  return unused;
}

int main(void) {
  for (int key = NODES; key > 0; key--) {
    struct node *node = malloc(sizeof *node);
    *node = (struct node){PTHREAD_MUTEX_INITIALIZER, head, key};
    head = node;
  }
  pthread_t walker, expirer;
  pthread_create(&walker, NULL, walk, NULL);
  pthread_create(&expirer, NULL, expire, NULL);
  pthread_join(walker, NULL);
  pthread_join(expirer, NULL);
}
