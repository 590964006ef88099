// Several small cases in one program, so that it is built once. `program NAME` runs a case with its
// bug, and `program NAME fixed` its correct twin. CASE's second argument is the expected finding.
#pragma once
#include <assert.h>
#include <stdbool.h>
#include <string.h>

static bool fixed;
static struct {
  const char *name;
  void (*run)(void);
} cases[64];
static int case_count;

#define CASE(name_, kind)                                                                          \
  static void name_(void);                                                                         \
  __attribute__((constructor)) static void add_##name_(void) {                                     \
    cases[case_count].name = #name_;                                                               \
    cases[case_count++].run = name_;                                                               \
  }                                                                                                \
  static void name_(void)

int main(int argc, char **argv) {
  fixed = argc > 2;
  for (int i = 0; i < case_count; i++)
    if (!strcmp(cases[i].name, argv[1])) cases[i].run();
  return 0;
}
