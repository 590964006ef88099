/* C11 threads. glibc's call pthreads internally, where our replacements cannot get in between. */
#include "sync.h"

#include <threads.h>

static int status_of(int error) {
  switch (error) {
  case 0:
    return thrd_success;
  case ENOMEM:
    return thrd_nomem;
  case EBUSY:
    return thrd_busy;
  case ETIMEDOUT:
    return thrd_timedout;
  default:
    return thrd_error;
  }
}

/* An int is returned in the low half of the register that returns a pointer, so the cast works. */
int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument) {
  return status_of(
      pthread_create(thread, NULL, (void *(*)(void *))(void (*)(void))routine, argument));
}

int thrd_join(thrd_t thread, int *result) {
  void *value = NULL;
  int error = pthread_join(thread, &value);
  if (result && !error) *result = (int)(intptr_t)value;
  return status_of(error);
}

int thrd_detach(thrd_t thread) { return status_of(pthread_detach(thread)); }

void thrd_exit(int result) { pthread_exit((void *)(intptr_t)result); }

int mtx_lock(mtx_t *mutex) { return status_of(pthread_mutex_lock((pthread_mutex_t *)mutex)); }

int mtx_trylock(mtx_t *mutex) { return status_of(pthread_mutex_trylock((pthread_mutex_t *)mutex)); }

int mtx_timedlock(mtx_t *restrict mutex, const struct timespec *restrict time) {
  return status_of(pthread_mutex_timedlock((pthread_mutex_t *)mutex, time));
}

int mtx_unlock(mtx_t *mutex) { return status_of(pthread_mutex_unlock((pthread_mutex_t *)mutex)); }

void mtx_destroy(mtx_t *mutex) { pthread_mutex_destroy((pthread_mutex_t *)mutex); }

int cnd_wait(cnd_t *condition, mtx_t *mutex) {
  return status_of(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict time) {
  return status_of(
      pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, time));
}

int cnd_signal(cnd_t *condition) {
  return status_of(pthread_cond_signal((pthread_cond_t *)condition));
}

int cnd_broadcast(cnd_t *condition) {
  return status_of(pthread_cond_broadcast((pthread_cond_t *)condition));
}

void cnd_destroy(cnd_t *condition) { pthread_cond_destroy((pthread_cond_t *)condition); }

void call_once(once_flag *flag, void (*routine)(void)) {
  pthread_once((pthread_once_t *)flag, routine);
}

int tss_create(tss_t *key, tss_dtor_t destructor) {
  return status_of(pthread_key_create(key, destructor));
}
