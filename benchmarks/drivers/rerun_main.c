// Makes a whole program a harness, so that libFuzzer and AFL++'s persistent mode can run it at
// their full speed. Each run gets the program's variables as they first were, and the input on
// standard input. The program is compiled with rerunnable.h, and its `main` renamed.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int program_main(void);

__attribute__((weak)) extern char __start_program_data[], __stop_program_data[];
__attribute__((weak)) extern char __start_program_bss[], __stop_program_bss[];

// The sections hold AddressSanitizer's red zones, so neither its checks nor memcpy may see this.
static void copy(char *to, const char *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static void reset(char **saved, char *start, char *stop) {
  if (*saved)
    copy(start, *saved, stop - start);
  else
    copy(*saved = malloc(stop - start + 1), start, stop - start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char *saved_data, *saved_bss;
  reset(&saved_data, __start_program_data, __stop_program_data);
  reset(&saved_bss, __start_program_bss, __stop_program_bss);
  stdin = fmemopen((void *)data, size, "r");
  program_main();
  fclose(stdin);
  return 0;
}
