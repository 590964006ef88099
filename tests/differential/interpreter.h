// What the calls of a script are defined with.
#pragma once
#include "../runtime/os/programs/cases.h"

enum { WORKERS = 2, MOST_ARGUMENTS = 8 };

// `a` has the arguments as numbers and `words` has them as text. A result of -1 is printed as errno.
typedef long call_body(const long *a, char *const *words);
void add_call(const char *name, call_body *body);
#define CALL(name)                                                                                 \
  static call_body call_##name;                                                                    \
  __attribute__((constructor)) static void add_##name(void) { add_call(#name, call_##name); }      \
  static long call_##name(const long *a, char *const *words)

// Adds to what is printed for the current worker's call.
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
pthread_t worker_thread(int index);

// For the functions that return their error.
static inline long error_of(int error) { return error ? errno = error, -1 : 0; }
