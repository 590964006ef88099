// The balance is checked in one critical section and debited in another, so two withdrawals can
// both pass the check.
// preemptions: 1
// runs: 3
#include <assert.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;

static void *withdraw(void *argument) {
  int amount = *(int *)argument;
  pthread_mutex_lock(&lock);
  int covered = balance >= amount;
#ifndef FIXED
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
#endif
  if (covered) balance -= amount;
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  int rent = 70, groceries = 60;
  pthread_t first, second;
  pthread_create(&first, NULL, withdraw, &rent);
  pthread_create(&second, NULL, withdraw, &groceries);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  assert(balance >= 0);
}
