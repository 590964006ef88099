// A table has a lock for each shard, and the input's bytes are keys. A shard that grows counts that
// in the table's statistics under its own lock alone, so two shards that grow at once race.
// preemptions: 0
// flags: -fsanitize=fuzzer
// input: b"\x00\x04\x08\x0c\x10\x14\x01\x05\x09\x0d\x11\x15"
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { SHARDS = 4, FIRST_CAPACITY = 5, KEYS_EACH = 6 };
static struct shard {
  pthread_mutex_t lock;
  int count, capacity;
} shards[SHARDS];
#ifdef FIXED
atomic_int rehashes;
#else
int rehashes;
#endif

static void *insert_all(void *argument) {
  for (const uint8_t *key = argument; key < (const uint8_t *)argument + KEYS_EACH; key++) {
    struct shard *shard = &shards[*key % SHARDS];
    pthread_mutex_lock(&shard->lock);
    if (++shard->count > shard->capacity) {
      shard->capacity *= 2;
      rehashes++;
    }
    pthread_mutex_unlock(&shard->lock);
  }
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 * KEYS_EACH) return 0;
  for (int i = 0; i < SHARDS; i++)
    shards[i] = (struct shard){PTHREAD_MUTEX_INITIALIZER, 0, FIRST_CAPACITY};
  pthread_t first, second;
  pthread_create(&first, NULL, insert_all, (void *)data);
  pthread_create(&second, NULL, insert_all, (void *)(data + KEYS_EACH));
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  return 0;
}
