/* Checks that blind mutation would hardly ever pass. The first byte picks one; passing it aborts.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define GATE(name) __attribute__((noinline)) static void name(const uint8_t *data, size_t size)

/* Volatile, so that no constant in the code gives the answers away. */
static volatile uint64_t key = 0x1badc0de5eedf00d;
static char words[][12] = {"SFTFU", "usbotgfs", "Dpoufou"};

static const char *word(int index) {
  for (char *letter = words[index]; *letter; letter++) --*letter;
  return words[index];
}

static uint64_t little(const uint8_t *data, size_t width) {
  uint64_t value = 0;
  memcpy(&value, data, width);
  return value;
}

static uint32_t big(const uint8_t *data) { return __builtin_bswap32((uint32_t)little(data, 4)); }

static char *text(const uint8_t *data, size_t size) { return strndup((const char *)data, size); }

GATE(wide_integer) { assert(size < 40 || little(data + 29, 8) != key); }

GATE(big_endian) { assert(size < 8 || big(data + 3) != (uint32_t)key); }

GATE(negative) { assert(size < 6 || (int32_t)little(data + 2, 4) != -(int64_t)(key >> 36)); }

GATE(narrow_range) {
  uint32_t low = (uint32_t)key;
  if (size >= 4 && big(data) > low) assert(big(data) >= (uint32_t)key + 2);
}

GATE(shifted) { assert(size < 4 || (uint32_t)little(data, 4) + (key & 31) != (uint32_t)key); }

GATE(decimal) {
  char *line = text(data, size);
  assert(line[0] != 'n' || strtol(line + 1, NULL, 10) != (long)(key >> 34));
  free(line);
}

GATE(keyword) {
  char *line = text(data, size);
  line[strcspn(line, " ")] = 0;
  assert(strcmp(line, word(0)) != 0);
  free(line);
}

GATE(any_case) {
  char *line = text(data, size);
  assert(strncasecmp(line, word(2), 7) != 0);
  free(line);
}

GATE(long_constant) {
  static const char magic[] = "a constant that is longer than a logged operand";
  assert(size < sizeof magic || memcmp(data, magic, sizeof magic - 1) != 0);
}

GATE(exact_size) { assert(size != (key & 0x7fff)); }

GATE(one_branch) {
  if (size < 20) return;
  uint64_t mine = key;
  assert((big(data) != mine >> 32) | (big(data + 9) != (uint32_t)mine) | (data[17] != mine >> 56));
}

GATE(letters) {
  if (size < 9 || big(data) != key >> 32) return;
  unsigned few = key & 2;
  assert((data[5] - (unsigned)'a' > few) | (data[6] - (unsigned)'A' > few) |
         (data[8] - (unsigned)'0' > few));
}

GATE(checksum) {
  if (size < 12 || little(data + 4, 4) != (uint32_t)key) return;
  uint32_t sum = 1;
  for (int index = 4; index < 12; index++) sum = sum * 16777619 + data[index];
  assert(big(data) != sum);
}

GATE(magic_keyword_length) {
  if (size < 16 || big(data) != key >> 32 || memcmp(data + 4, word(1), 8) != 0) return;
  if (big(data + 12) == size - 16) assert(big(data + 12) != (key & 0x3ff) + 700);
}

GATE(bounded_record) {
  if (size < 8 || big(data) > size - 8 || big(data) < (key & 0xff) + 300) return;
  assert(little(data + 4 + big(data), 4) != (uint32_t)key);
}

static void (*const gates[])(const uint8_t *, size_t) = {
    wide_integer,   big_endian, negative,      narrow_range, shifted,  decimal,
    keyword,        any_case,   long_constant, exact_size,   checksum, magic_keyword_length,
    bounded_record, one_branch, letters,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size && data[0] < sizeof gates / sizeof *gates) gates[data[0]](data + 1, size - 1);
  return 0;
}
