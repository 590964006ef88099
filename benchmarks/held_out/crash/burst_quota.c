// A request of type `B` takes several tokens at once, and checks the balance before it subtracts.
// Two bursts that each fit, but not together, overdraw it. Single tokens are taken safely.
// preemptions: 1
// flags: -fsanitize=fuzzer
// input: b"QB\x28B\x28"
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

static atomic_int tokens;

static void take_safely(int wanted) {
  int left = atomic_load(&tokens);
  while (left >= wanted && !atomic_compare_exchange_strong(&tokens, &left, left - wanted)) {}
}

static void *serve(void *argument) {
  const uint8_t *request = argument;
  if (request[0] == 'S') take_safely(1);
  if (request[0] != 'B') return NULL;
#ifdef FIXED
  take_safely(request[1]);
#else
  if (atomic_load(&tokens) >= request[1]) atomic_fetch_sub(&tokens, request[1]);
#endif
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 5 || data[0] != 'Q') return 0;
  atomic_store(&tokens, 48);
  pthread_t first, second;
  pthread_create(&first, NULL, serve, (void *)(data + 1));
  pthread_create(&second, NULL, serve, (void *)(data + 3));
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  assert(atomic_load(&tokens) >= 0);
  return 0;
}
