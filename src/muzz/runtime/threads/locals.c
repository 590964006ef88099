/* Destructors of thread-specific data. They are target code, so they have to run while the thread
 * is still under the scheduler, which is before glibc would run them. */
#include "sync.h"

#include <limits.h>

static struct key {
  void (*destructor)(void *);
  pthread_key_t key;
  struct key *next;
} *keys;

int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
  PASS_ON(pthread_key_create, key, destructor);
  int error = REAL(pthread_key_create)(key, NULL);
  if (error) return error;
  struct key **link = &keys;
  while (*link && (*link)->key != *key) link = &(*link)->next;
  if (!*link) *link = muzz_allocate(sizeof **link);
  (*link)->key = *key;
  (*link)->destructor = destructor;
  return 0;
}

int pthread_key_delete(pthread_key_t key) {
  MUZZ_EXPLORE(key_deletion());
  return REAL(pthread_key_delete)(key);
}

const void *muzz_delayed_futures;

/* libstdc++ makes a future ready at a thread's exit with an atomic that no one has instrumented.
 * So such a thread releases one object for all those futures, and every acquiring read acquires it.
 */
#define DELAY_FUTURE _ZNSt13__future_base13_State_baseV211_Make_ready6_M_setEv
#define CALL_REAL(name, argument) REAL(name)(argument)
__attribute__((weak)) void DELAY_FUTURE(void *delay) {
  if (muzz_scheduling) muzz_current->delays_future = true;
  muzz_escape(MUZZ_ESCAPE_LIBRARY);
  CALL_REAL(DELAY_FUTURE, delay);
}

/* To most programs a thread may as well end with its last step, which saves a choice. */
static void linger(void) {
  if (__muzz_program.watches_ends && muzz_live_count > 1 && !muzz_is_format_1())
    muzz_point(MUZZ_OP_LINGER, NULL);
}

/* This also clears every value, because the next thread on this fiber gets the same storage. A
 * deleted key has no value, so its destructor is never called. */
void muzz_destroy_keys(void) {
  linger();
  if (muzz_current->delays_future) {
    muzz_release(muzz_delayed_futures = &muzz_delayed_futures);
    __muzz_crossed = true;
  }
  bool again = true;
  for (int round = 0; again && round <= PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
    again = false;
    for (const struct key *key = keys; key; key = key->next) {
      void *value = pthread_getspecific(key->key);
      if (!value) continue;
      pthread_setspecific(key->key, NULL);
      if (!key->destructor || round == PTHREAD_DESTRUCTOR_ITERATIONS) continue;
      key->destructor(value);
      linger();
      again = true;
    }
  }
}

/* glibc keeps the list, because it also keeps a library loaded while one of these is due in it. */
void muzz_destroy_thread_locals(void) {
  void __call_tls_dtors(void);
  __call_tls_dtors();
}
