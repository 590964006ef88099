// Three workers count the bytes of one part of the input each, and merge under a mutex.
// It has no bug, and so little work that it measures the cost of a run itself.
#include <assert.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

enum { WORKERS = 3, LONGEST_INPUT = 96 };

struct tally {
  pthread_mutex_t lock;
  size_t digits, others;
};

struct part {
  const uint8_t *begin, *end;
  struct tally *tally;
};

static void *count(void *argument) {
  struct part *part = argument;
  size_t digits = 0, others = 0;
  for (const uint8_t *byte = part->begin; byte < part->end; byte++) {
    if (*byte >= '0' && *byte <= '9')
      digits++;
    else
      others++;
  }
  pthread_mutex_lock(&part->tally->lock);
  part->tally->digits += digits;
  part->tally->others += others;
  pthread_mutex_unlock(&part->tally->lock);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > LONGEST_INPUT) size = LONGEST_INPUT;
  struct tally tally = {.lock = PTHREAD_MUTEX_INITIALIZER};
  struct part parts[WORKERS];
  pthread_t workers[WORKERS];
  for (size_t i = 0; i < WORKERS; i++) {
    parts[i] = (struct part){data + size * i / WORKERS, data + size * (i + 1) / WORKERS, &tally};
    pthread_create(&workers[i], NULL, count, &parts[i]);
  }
  for (size_t i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  assert(tally.digits + tally.others == size);
  return 0;
}
