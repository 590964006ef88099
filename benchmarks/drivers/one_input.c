// Makes a harness a whole program that tests one input, read from standard input.
#include <stdint.h>
#include <stdio.h>

__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
  static uint8_t input[1 << 20];
  size_t size = fread(input, 1, sizeof input, stdin);
  LLVMFuzzerTestOneInput(input, size);
  return 0;
}
