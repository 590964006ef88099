/* A harness whose inputs are sealed with a hash that only its own mutators can renew. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static uint8_t seal(const uint8_t *data, size_t size) {
  uint8_t hash = 7;
  while (size--) hash = (uint8_t)(hash * 31 + *data++);
  return hash;
}

#ifdef CROSS
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
  if (first_size < 2 || second_size < 2 || first_size + second_size > capacity) return 0;
  memcpy(out + 1, first + 1, first_size - 1);
  out[first_size] = '+';
  memcpy(out + first_size + 1, second + 1, second_size - 1);
  for (size_t index = 1; index < first_size + second_size; index++) out[index] ^= 0x80;
  out[0] = seal(out + 1, first_size + second_size - 1);
  return first_size + second_size;
}
#else
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  size = LLVMFuzzerMutate(data + 1, size ? size - 1 : 0, capacity - 1);
  data[0] = seal(data + 1, size);
  return size + 1;
}
#endif

/* Only a sum is compared, so that no log of comparisons gives the word away. */
static int begins_with(const uint8_t *data, size_t size, const char *word, uint8_t mask) {
  unsigned differences = size < strlen(word);
  for (size_t index = 0; index < size && word[index]; index++)
    differences += (data[index] ^ mask ^ word[index]) * 1021u % 1019u;
  return !differences;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!size) return 0;
#ifdef CROSS
  assert(!begins_with(data + 1, size - 1, "left side+right side", 0x80));
#else
  assert(data[0] == seal(data + 1, size - 1) && "our own mutators must stay out of it");
  assert(!begins_with(data + 1, size - 1, "open sesame", 0));
#endif
  return 0;
}
