// Each transfer locks its source and then its destination, so opposite transfers form a cycle.
// preemptions: 1
// runs: 6
#include <pthread.h>

struct account {
  pthread_mutex_t lock;
  int number, balance;
};

static struct account checking = {PTHREAD_MUTEX_INITIALIZER, 1, 100};
static struct account savings = {PTHREAD_MUTEX_INITIALIZER, 2, 100};

static void transfer(struct account *from, struct account *to, int amount) {
  struct account *first = from, *second = to;
#ifdef FIXED
  if (to->number < from->number) first = to, second = from;
#endif
  pthread_mutex_lock(&first->lock);
  pthread_mutex_lock(&second->lock);
  from->balance -= amount;
  to->balance += amount;
  pthread_mutex_unlock(&second->lock);
  pthread_mutex_unlock(&first->lock);
}

static void *save(void *unused) {
  transfer(&checking, &savings, 10);
  return unused;
}

static void *spend(void *unused) {
  transfer(&savings, &checking, 20);
  return unused;
}

int main(void) {
  pthread_t saver, spender;
  pthread_create(&saver, NULL, save, NULL);
  pthread_create(&spender, NULL, spend, NULL);
  pthread_join(saver, NULL);
  pthread_join(spender, NULL);
}
