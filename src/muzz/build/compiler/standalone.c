/* Lets a libFuzzer-style harness run by itself, on the files and folders that it is given, or on
 * standard input. The definitions are weak, so a program's own take precedence. */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

WEAK int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
WEAK int LLVMFuzzerInitialize(int *argc, char ***argv);

/* Nothing is mutated outside `muzz fuzz`, but a custom mutator must still link. */
WEAK size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit) {
  (void)data, (void)limit;
  return size;
}

static int (*test_one_input)(const uint8_t *data, size_t size);

static void *checked(void *result, const char *name) {
  if (result) return result;
  perror(name);
  exit(2);
}

static void run_stream(FILE *stream, const char *name) {
  size_t size = 0, capacity = 2048;
  uint8_t *data = NULL;
  do {
    data = checked(realloc(data, capacity *= 2), name);
    size += fread(data + size, 1, capacity - size, stream);
  } while (size == capacity);
  /* An exact fit lets the user's own sanitizer see a read past the end. */
  data = checked(ferror(stream) ? NULL : realloc(data, size ? size : 1), name);
  test_one_input(data, size);
  free(data);
}

static void run_path(const char *path) {
  struct dirent **entries;
  int count = scandir(path, &entries, NULL, alphasort);
  if (count < 0) {
    FILE *file = checked(fopen(path, "rb"), path);
    run_stream(file, path);
    fclose(file);
    return;
  }
  for (int i = 0; i < count; i++) {
    const char *name = entries[i]->d_name;
    char inner[strlen(path) + strlen(name) + 2];
    snprintf(inner, sizeof inner, "%s/%s", path, name);
    if (name[0] != '.') run_path(inner);
    free(entries[i]);
  }
  free(entries);
}

/* A harness that has its own main calls this. */
WEAK int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8_t *, size_t)) {
  test_one_input = callback;
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(argc, argv);
  /* Scripts written for libFuzzer pass options such as -runs=0. */
  for (int i = 1; i < *argc; i++)
    if ((*argv)[i][0] != '-') run_path((*argv)[i]);
  if (*argc == 1) run_stream(stdin, "standard input");
  return 0;
}

WEAK int main(int argc, char **argv) {
  if (LLVMFuzzerTestOneInput) return LLVMFuzzerRunDriver(&argc, &argv, LLVMFuzzerTestOneInput);
  fprintf(stderr, "%s defines neither main nor LLVMFuzzerTestOneInput\n", argv[0]);
  return 2;
}
