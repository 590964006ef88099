// Each run looks at the byte that the run before it changed, and then changes another.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES = 1 << 20, GREEDY_BYTES = 128 << 20 };
enum writer { PROGRAM, KERNEL, GREEDY };

struct orders {
  uint32_t look_at, change, writer;
};

static char zeros[BYTES], pattern[BYTES], *early;

// Some chunks of each page are filled, and others are not.
static char first_value(uint32_t offset) { return offset / 300 % 3 ? 0 : 'p'; }

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  early = calloc(1, BYTES);
  for (uint32_t i = 0; i < BYTES; i++) early[i] = pattern[i] = first_value(i);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct orders orders;
  memcpy(&orders, data, sizeof orders);
  char *volatile late = calloc(1, orders.writer == GREEDY ? GREEDY_BYTES : BYTES);
  volatile char *places[] = {zeros, late, pattern, early};
  uint32_t place = orders.look_at / BYTES % 4, offset = orders.look_at % BYTES;
  if (places[place][offset] != (place < 2 ? 0 : first_value(offset))) exit(1);
  volatile char *byte = &places[orders.change / BYTES % 4][orders.change % BYTES];
  if (orders.writer == KERNEL) {
    int ends[2];
    if (pipe(ends) || write(ends[1], "k", 1) != 1 || read(ends[0], (char *)byte, 1) != 1) exit(2);
  } else {
    *byte = 'x';
  }
  if (orders.writer == GREEDY) memset(late, 'g', GREEDY_BYTES);
  return 0;
}
