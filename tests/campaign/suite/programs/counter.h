// What the test programs of every framework test.
#include <pthread.h>

struct Counter {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  int value = 0;
};

inline void *add_safely(void *argument) {
  auto *counter = static_cast<Counter *>(argument);
  pthread_mutex_lock(&counter->lock);
  counter->value++;
  pthread_mutex_unlock(&counter->lock);
  return nullptr;
}

// It has no data race, but another thread can come between the read and the write.
inline void *add_in_two_steps(void *argument) {
  auto *counter = static_cast<Counter *>(argument);
  pthread_mutex_lock(&counter->lock);
  int old = counter->value;
#ifndef FIXED
  pthread_mutex_unlock(&counter->lock);
  pthread_mutex_lock(&counter->lock);
#endif
  counter->value = old + 1;
  pthread_mutex_unlock(&counter->lock);
  return nullptr;
}

inline int count_twice(void *(*add)(void *)) {
  Counter counter;
  pthread_t one, other;
  pthread_create(&one, nullptr, add, &counter);
  pthread_create(&other, nullptr, add, &counter);
  pthread_join(one, nullptr);
  pthread_join(other, nullptr);
  return counter.value;
}
