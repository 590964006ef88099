// Aligns proteins with Kalign on its work-stealing pool, and checks that only gaps were added.
// Input: a sequence a line. Any other byte stands for one of the twenty amino acids.
#include <assert.h>
#include <kalign/kalign.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

enum { THREADS = 2, MOST_SEQUENCES = 16, LONGEST_INPUT = 1024, DEFAULT_PENALTY = -1 };
static const char AMINO_ACIDS[20] = "ACDEFGHIKLMNPQRSTVWY";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > LONGEST_INPUT) return 0;
  char letters[LONGEST_INPUT + 1], *sequences[MOST_SEQUENCES];
  int lengths[MOST_SEQUENCES], count = 0, residues = 0;
  for (size_t i = 0, start = 0; i <= size && count < MOST_SEQUENCES; i++) {
    if (i < size && data[i] != '\n') {
      letters[i] = AMINO_ACIDS[data[i] % sizeof AMINO_ACIDS];
      continue;
    }
    letters[i] = '\0';
    if (i > start) {
      sequences[count] = letters + start;
      residues += lengths[count++] = i - start;
    }
    start = i + 1;
  }
  if (count < 2) return 0;

  char **aligned;
  int width;
  if (kalign(sequences, lengths, count, THREADS, KALIGN_MATRIX_AUTO, DEFAULT_PENALTY,
             DEFAULT_PENALTY, DEFAULT_PENALTY, &aligned, &width) != 0)
    return 0;
  for (int row = 0; row < count; row++) {
    for (int column = 0; column < width; column++) residues -= aligned[row][column] != '-';
    free(aligned[row]);
  }
  free(aligned);
  assert(residues == 0);
  return 0;
}
