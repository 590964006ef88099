/* Strings, without libc: the sanitizers watch its functions. */
#pragma once
#include "base.h"

#include <limits.h>

static inline size_t os_length(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

/* What follows `prefix` in `text`, or null if it does not begin so. */
static inline const char *os_skip(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

static inline bool os_same(const char *a, const char *b) {
  const char *rest = os_skip(a, b);
  return rest && !*rest;
}

static inline bool os_within(const char *path, const char *folder) {
  const char *rest = os_skip(path, folder);
  return rest && (!*rest || *rest == '/');
}

/* Writes `before`, a number and `after`, and returns `buffer`. */
static inline char *os_spell(char *buffer, const char *before, unsigned number, const char *after) {
  char *end = buffer + os_length(before);
  muzz_copy(buffer, before, end - buffer);
  for (unsigned rest = number; rest >= 10; rest /= 10) end++;
  muzz_copy(end + 1, after, os_length(after) + 1);
  do *end-- = '0' + number % 10;
  while (number /= 10);
  return buffer;
}

/* The number at `*text`, which is moved past it; or -1. */
static inline long os_number(const char **text, unsigned base) {
  long number = -1;
  for (;; ++*text) {
    unsigned digit = **text >= 'a' ? **text - 'a' + 10 : **text - '0';
    if (digit >= base || (**text < 'a' && digit > 9) || number > INT_MAX) return number;
    number = (number < 0 ? 0 : number * base) + digit;
  }
}
