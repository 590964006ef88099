// Bugs that a plain search of schedules is slow to find. The argument picks one.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 3, JOBS = 5 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t more = PTHREAD_COND_INITIALIZER, idle = PTHREAD_COND_INITIALIZER;
static int queued, busy, closing;
static atomic_int done;
long statistics[8];

__attribute__((noinline)) static void count(void) {
#pragma unroll
  for (int i = 0; i < 8; i++) statistics[i] += i + 1;
}

// A job is neither queued nor busy for a moment, and every thread updates statistics with no lock.
static void *work(void *unused) {
  for (;;) {
    count();
    pthread_mutex_lock(&lock);
    while (!queued && !closing) pthread_cond_wait(&more, &lock);
    if (!queued) return pthread_mutex_unlock(&lock), unused;
    queued--;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    busy++;
    pthread_mutex_unlock(&lock);
    count();
    done++;
    pthread_mutex_lock(&lock);
    if (!--busy) pthread_cond_signal(&idle);
    pthread_mutex_unlock(&lock);
  }
}

static void pool(void) {
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, NULL);
  for (int i = 0; i < JOBS; i++) {
    pthread_mutex_lock(&lock);
    queued++;
    pthread_cond_signal(&more);
    pthread_mutex_unlock(&lock);
    count();
    count();
  }
  pthread_mutex_lock(&lock);
  while (queued || busy) pthread_cond_wait(&idle, &lock);
  assert(JOBS - done < 2);
  closing = 1;
  pthread_cond_broadcast(&more);
  pthread_mutex_unlock(&lock);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
}

static atomic_int step;

static void *add(void *unused) {
  done = done + step;
  return unused;
}

// Updates are lost only if a field, which no branch looks at, has one value. A checksum guards it.
static void packet(void) {
  struct {
    uint32_t mode, check;
  } packet = {0};
  if (read(0, &packet, sizeof packet) != sizeof packet || packet.check != packet.mode * 40503) return;
  step = packet.mode == 0x5eed1e55;
  pthread_t adders[4];
  for (int i = 0; i < 4; i++) pthread_create(&adders[i], NULL, add, NULL);
  for (int i = 0; i < 4; i++) pthread_join(adders[i], NULL);
  assert(done != 1);
}

int main(int argc, char **argv) { (strcmp(argv[1], "pool") ? packet : pool)(); }
