// Prints its input, then replaces it with a result, as a compressor does.
#include "cases.h"

int main(int argc, char **argv) {
  char text[64] = "", result[4200];
  struct stat status;
  FILE *file = argc > 1 ? fopen(argv[1], "r") : stdin;
  assert(!fstat(fileno(file), &status) && fread(text, 1, sizeof text, file) == status.st_size);
  fputs(text, stdout);
  if (argc == 1 || text[0] != 'x' || !strncmp(argv[1], "/dev/stdin", 10)) return 0;
  sprintf(result, "%s.out", argv[1]);
  assert(open(result, O_WRONLY | O_CREAT | O_EXCL, 0600) >= 0 && !unlink(argv[1]));
}
