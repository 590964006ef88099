/* One input in 30,000 makes an error, and takes no edge that the others do not.
 *
 * The macro ERROR names the kind. Each works from `rare`, which is 0 or 1, without a branch. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static

enum { ODDS = 30000, SIZE = 24 };

static volatile char *volatile choices[2];
static volatile char table[SIZE], own[2][SIZE];

/* Reads through `good`, or through `bad` for a rare input. */
APART void pick(void *good, void *bad, size_t rare) {
  choices[0] = good, choices[1] = bad;
  (void)*choices[rare];
}

APART void *hidden(volatile void *pointer) { return (void *)(choices[0] = pointer); }

APART void *dangling(void *unused) {
  char local[SIZE];
  return hidden(local);
}

APART void heap_overflow(char *block, size_t rare) { pick(block, block + SIZE, rare); }
APART void global_overflow(char *block, size_t rare) { pick(block, hidden(table) + SIZE, rare); }
APART void use_after_return(char *block, size_t rare) { pick(block, dangling(NULL), rare); }

APART void stack_overflow(char *block, size_t rare) {
  char local[SIZE];
  pick(block, hidden(local) + SIZE, rare);
}

APART void use_after_free(char *block, size_t rare) {
  char *freed = hidden(malloc(SIZE));
  free(freed);
  pick(block, freed, rare);
}

APART void use_after_scope(char *block, size_t rare) {
  void *kept;
  {
    char local[SIZE];
    kept = hidden(local);
  }
  pick(block, kept, rare);
}

APART void dead_stack(char *block, size_t rare) {
  pthread_t thread;
  void *kept;
  pthread_create(&thread, NULL, dangling, NULL);
  pthread_join(thread, &kept);
  pick(block, kept, rare);
}

APART void bad_free(char *block, size_t rare) { free(hidden(malloc(SIZE)) + rare); }
APART void io_call(char *block, size_t rare) { (void)!write(1, block, SIZE + rare); }

/* The read keeps the optimiser from dropping a write to a block that is about to be freed. */
APART void memory_call(char *block, size_t rare) {
  memset(block, 0, SIZE + rare);
  table[0] = *(char *)hidden(block);
}

APART void string_call(char *block, size_t rare) {
  memset(block, 'x', SIZE);
  block[SIZE - 1] = (char)rare;
  table[0] = (char)strlen(hidden(block));
}

static void *write_own(void *unused) { return own[1][0] = 1, unused; }

APART void race(char *block, size_t rare) {
  pthread_t thread;
  pthread_create(&thread, NULL, write_own, NULL);
  own[rare][0] = 2;
  pthread_join(thread, NULL);
}

static void *idle(void *unused) { return unused; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  /* A hash, so that no comparison gives the rare inputs away. */
  uint64_t hash = 0x2545f4914f6cdd1d;
  for (size_t i = 0; i < size && i < 64; i++) hash = (hash ^ hash >> 29 ^ data[i]) * 0x9e3779b97f4a7c15;
  volatile int64_t draw = (int64_t)((hash >> 20) % ODDS) - 1;
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  char *block = hidden(malloc(SIZE));
  ERROR(block, (uint64_t)draw >> 63 & (size > 0));
  free(block);
  pthread_join(thread, NULL);
  return 0;
}
