/* Logs the operands of a run's comparisons, so that the search can write them into the input. */
#include "base.h"

/* How often one comparison is logged. A loop's counter must not fill the log, so integers get few
 * entries. A search through a table of keywords needs one entry for each keyword. */
enum { INTEGERS_PER_ID = 24, STRINGS_PER_ID = 200 };
/* Twice the log's length, so that the tables below are at most half full. */
enum { SLOTS = 2 * MUZZ_MAX_COMPARISONS };

uint8_t __muzz_comparing;

/* Both are lossy hash tables: a collision costs a repeated or a missing entry. */
static uint8_t logged_of_id[SLOTS];
static uint16_t tags[SLOTS];

static bool is_full(uint32_t id, unsigned most) {
  return logged_of_id[id % SLOTS] >= most ||
         muzz_shared->control.comparison_count >= MUZZ_MAX_COMPARISONS;
}

static bool is_repeat(uint64_t hash) {
  uint16_t tag = (uint16_t)(hash >> 48) | 1;
  if (tags[hash % SLOTS] == tag) return true;
  tags[hash % SLOTS] = tag;
  return false;
}

static void append(uint32_t id, uint8_t operands, const void *left, size_t left_size,
                   const void *right, size_t right_size) {
  struct muzz_comparison *entry = &muzz_shared->comparisons[muzz_shared->control.comparison_count];
  muzz_fill(entry, 0, sizeof *entry);
  entry->id = id;
  entry->operands = operands;
  entry->left_size = (uint8_t)left_size;
  entry->right_size = (uint8_t)right_size;
  muzz_copy(entry->left, left, left_size);
  muzz_copy(entry->right, right, right_size);
  logged_of_id[id % SLOTS]++;
  muzz_shared->control.comparison_count++;
}

void __muzz_compare(uint32_t id, uint64_t left, uint64_t right, uint32_t width) {
  if (width > sizeof left || is_full(id, INTEGERS_PER_ID)) return;
  if (is_repeat(muzz_mix(muzz_mix(muzz_mix(0, id), left), right))) return;
  append(id, MUZZ_OPERANDS_INTEGERS, &left, width, &right, width);
}

/* Adds an operand to `hash` and returns its size, which leaves out a string's NUL. */
static size_t measure(const uint8_t *operand, size_t limit, bool string, uint64_t *hash) {
  size_t size = 0;
  while (size < limit && !(string && !operand[size])) *hash = muzz_mix(*hash, operand[size++]);
  *hash = muzz_mix(*hash, size);
  return size;
}

void __muzz_compare_bytes(uint32_t id, const void *left, const void *right, uint64_t limit,
                          uint32_t strings) {
  if (!left || !right || !limit || is_full(id, STRINGS_PER_ID)) return;
  size_t room = sizeof muzz_shared->comparisons[0].left;
  if (limit > room) limit = room;
  uint64_t hash = muzz_mix(0, id);
  size_t left_size = measure(left, limit, strings, &hash);
  size_t right_size = measure(right, limit, strings, &hash);
  uint8_t operands = strings ? MUZZ_OPERANDS_STRINGS : MUZZ_OPERANDS_MEMORY;
  if (!is_repeat(hash)) append(id, operands, left, left_size, right, right_size);
}
