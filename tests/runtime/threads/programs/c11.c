#include "cases.h"

#include <stdatomic.h>
#include <threads.h>

static mtx_t lock;
static cnd_t changed;
static tss_t key;
static atomic_int count;
static bool ready;
static thread_local int own = 5;

static void twice(thrd_start_t routine, int expected) {
  thrd_t threads[2];
  for (int i = 0; i < 2; i++) assert(thrd_create(&threads[i], routine, NULL) == thrd_success);
  for (int i = 0, result; i < 2; i++) assert(!thrd_join(threads[i], &result) && result == expected);
}

static int meet(void *unused) {
  (void)unused;
  if (count++) {
    mtx_lock(&lock);
    ready = true;
    cnd_signal(&changed);
  } else {
    mtx_lock(&lock);
    if (!fixed) cnd_wait(&changed, &lock);
    while (!ready) cnd_wait(&changed, &lock);
  }
  mtx_unlock(&lock);
  return -3;
}

CASE(condition, deadlock) {
  mtx_init(&lock, mtx_timed);
  cnd_init(&changed);
  twice(meet, -3);
  cnd_destroy(&changed);
  mtx_destroy(&lock);
}

static void count_end(void *unused) {
  (void)unused;
  if (fixed)
    count++;
  else
    count = count + 1;
}

static void make_key(void) { tss_create(&key, count_end); }

static int use_own(void *unused) {
  static once_flag once = ONCE_FLAG_INIT;
  (void)unused;
  call_once(&once, make_key);
  tss_set(key, &own);
  thrd_sleep(&(struct timespec){.tv_sec = 1}, NULL);
  thrd_yield();
  thrd_exit(++own);
}

CASE(storage, crash) {
  twice(use_own, 6);
  twice(use_own, 6);
  assert(count == 4);
}
