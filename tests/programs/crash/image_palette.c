// Only an image with the right magic number and an indexed colour type has a palette. Its two
// decoders build it lazily, and the second can take "being built" for "built".
// preemptions: 1
// runs: 306
// flags: -fsanitize=fuzzer
// input: b"\x89IMG\x03\x01"
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { MAGIC = 0x474d4989, INDEXED = 3, COLORS = 4 };
enum { ABSENT, BUILDING, BUILT };

struct image {
  uint8_t color_type, pixel;
  atomic_int palette_state, palette[COLORS];
};

static void *decode_half(void *argument) {
  struct image *image = argument;
  if (image->color_type != INDEXED) return NULL;
  int state = ABSENT;
  if (atomic_compare_exchange_strong(&image->palette_state, &state, BUILDING)) {
    for (int i = 0; i < COLORS; i++) image->palette[i] = 0x404040 * i + 1;
    image->palette_state = BUILT;
  }
#ifdef FIXED
  while (image->palette_state != BUILT) sched_yield();
#endif
  assert(image->palette[image->pixel % COLORS] != 0);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint32_t magic;
  if (size < 6) return 0;
  memcpy(&magic, data, sizeof magic);
  if (magic != MAGIC) return 0;
  struct image image = {.color_type = data[4], .pixel = data[5]};
  pthread_t upper, lower;
  pthread_create(&upper, NULL, decode_half, &image);
  pthread_create(&lower, NULL, decode_half, &image);
  pthread_join(upper, NULL);
  pthread_join(lower, NULL);
  return 0;
}
