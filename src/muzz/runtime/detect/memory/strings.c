/* libc's functions for memory and strings, with checks of the ranges that they are given.
 *
 * A function that may stop early is checked only for the bytes that it had to look at. */
#ifdef MUZZ_FAST
#include "checked.h"

#include <dlfcn.h>

extern struct muzz_libc_function __start_muzz_libc[], __stop_muzz_libc[];

void muzz_find_libc(void) {
  bool was_for_us = muzz_allocating_for_us;
  muzz_allocating_for_us = true;
  for (struct muzz_libc_function *each = __start_muzz_libc; each < __stop_muzz_libc; each++)
    *each->address = dlsym(RTLD_NEXT, each->name);
  muzz_allocating_for_us = was_for_us;
}

static inline __attribute__((always_inline)) void copies(void *to, const void *from, size_t size) {
  muzz_check_range(from, size, false);
  muzz_check_range(to, size, true);
}

/* The intrinsics have sites of their own, so only calls by name are checked for races here. */
static inline void races_of_copy(void *to, const void *from, size_t size) {
  muzz_race_range(from, size, false);
  muzz_race_range(to, size, true);
}

/* Compilers copy a struct onto itself with memcpy, so ranges that are the same are let pass. */
static inline __attribute__((always_inline)) void copies_apart(void *to, const void *from,
                                                               size_t size) {
  copies(to, from, size);
  size_t distance = to < from ? (char *)from - (char *)to : (char *)to - (char *)from;
  if (muzz_unlikely(distance && distance < size) && !(muzz_flags & MUZZ_RUN_LENIENT))
    muzz_memory_error("memcpy-param-overlap", (uintptr_t)to, (struct muzz_object){0});
}

CHECKED(void *, memmove, void *to, const void *from, size_t size) {
  races_of_copy(to, from, size);
  copies(to, from, size);
  return LIBC(memmove)(to, from, size);
}

CHECKED(void *, memset, void *to, int byte, size_t size) {
  writes(to, size);
  return LIBC(memset)(to, byte, size);
}

void muzz_unchecked_copy(void *to, const void *from, size_t size) { LIBC(memmove)(to, from, size); }
void muzz_unchecked_fill(void *to, uint8_t byte, size_t size) { LIBC(memset)(to, byte, size); }

/* LLVM's pass calls these three in place of its intrinsics. */
void *__asan_memcpy(void *to, const void *from, size_t size) {
  copies_apart(to, from, size);
  return LIBC(memmove)(to, from, size);
}

void *__asan_memmove(void *to, const void *from, size_t size) {
  copies(to, from, size);
  return LIBC(memmove)(to, from, size);
}

void *__asan_memset(void *to, int byte, size_t size) {
  muzz_check_range(to, size, true);
  return LIBC(memset)(to, byte, size);
}

REPLACED(void *, memcpy, void *to, const void *from, size_t size) {
  races_of_copy(to, from, size);
  return __asan_memcpy(to, from, size);
}

REPLACED(void *, mempcpy, void *to, const void *from, size_t size) {
  return (char *)checked_memcpy(to, from, size) + size;
}

REPLACED(void, bcopy, const void *from, void *to, size_t size) { checked_memmove(to, from, size); }
REPLACED(void, bzero, void *to, size_t size) { checked_memset(to, 0, size); }
REPLACED(void, explicit_bzero, void *to, size_t size) { checked_memset(to, 0, size); }

#define COMPARES_MEMORY(name)                                                                      \
  CHECKED(int, name, const void *left, const void *right, size_t size) {                           \
    reads(left, size);                                                                             \
    reads(right, size);                                                                            \
    return LIBC(name)(left, right, size);                                                          \
  }
COMPARES_MEMORY(memcmp)
COMPARES_MEMORY(bcmp)

CHECKED(void *, memchr, const char *start, int byte, size_t size) {
  char *found = LIBC(memchr)(start, byte, size);
  reads(start, found ? (size_t)(found + 1 - start) : size);
  return found;
}

CHECKED(void *, memrchr, const void *start, int byte, size_t size) {
  reads(start, size);
  return LIBC(memrchr)(start, byte, size);
}

CHECKED(void *, memmem, const void *start, size_t size, const void *wanted, size_t wanted_size) {
  reads(start, size);
  reads(wanted, wanted_size);
  return LIBC(memmem)(start, size, wanted, wanted_size);
}

CHECKED(void, qsort, void *start, size_t count, size_t size, void *compare) {
  writes(start, count * size);
  LIBC(qsort)(start, count, size, compare);
}

/* ---- Strings ---- */

CHECKED(size_t, strnlen, const char *text, size_t limit) {
  return muzz_check_string(text, limit, false);
}

CHECKED(size_t, strlen, const char *text) { return reads_string(text); }

size_t muzz_check_string(const char *text, size_t limit, bool written) {
  size_t length = limit == SIZE_MAX ? LIBC(strlen)(text) : LIBC(strnlen)(text, limit);
  accesses(text, length + (length < limit), written);
  return length;
}

CHECKED(size_t, wcslen, const wchar_t *text) {
  size_t length = LIBC(wcslen)(text);
  reads(text, (length + 1) * sizeof *text);
  return length;
}

REPLACED(char *, strcpy, char *to, const char *from) {
  return checked_memcpy(to, from, LIBC(strlen)(from) + 1);
}

REPLACED(char *, stpcpy, char *to, const char *from) {
  size_t length = LIBC(strlen)(from);
  return (char *)checked_memcpy(to, from, length + 1) + length;
}

#define COPIES_AND_PADS(name)                                                                      \
  CHECKED(char *, name, char *to, const char *from, size_t size) {                                 \
    muzz_check_string(from, size, false);                                                          \
    writes(to, size);                                                                              \
    return LIBC(name)(to, from, size);                                                             \
  }
COPIES_AND_PADS(strncpy)
COPIES_AND_PADS(stpncpy)

CHECKED(char *, strcat, char *to, const char *from) {
  writes(to + reads_string(to), reads_string(from) + 1);
  return LIBC(strcat)(to, from);
}

CHECKED(char *, strncat, char *to, const char *from, size_t limit) {
  writes(to + reads_string(to), muzz_check_string(from, limit, false) + 1);
  return LIBC(strncat)(to, from, limit);
}

CHECKED(char *, strdup, const char *text) { return reads_string(text), LIBC(strdup)(text); }

CHECKED(char *, strndup, const char *text, size_t limit) {
  muzz_check_string(text, limit, false);
  return LIBC(strndup)(text, limit);
}

static void compares(const char *left, const char *right, size_t limit, bool any_case) {
  size_t size = 0;
  while (size < limit) {
    char one = left[size], other = right[size];
    size++;
    bool alike = any_case && (one | 0x20) == (other | 0x20) && (unsigned)((one | 0x20) - 'a') < 26;
    if (!one || (one != other && !alike)) break;
  }
  reads(left, size);
  reads(right, size);
}

#define COMPARES(name, any_case)                                                                   \
  CHECKED(int, str##name, const char *left, const char *right) {                                   \
    compares(left, right, SIZE_MAX, any_case);                                                     \
    return LIBC(str##name)(left, right);                                                           \
  }                                                                                                \
  CHECKED(int, strn##name, const char *left, const char *right, size_t limit) {                    \
    compares(left, right, limit, any_case);                                                        \
    return LIBC(strn##name)(left, right, limit);                                                   \
  }
COMPARES(cmp, false)
COMPARES(casecmp, true)

/* A search of `text` has found `size` bytes at `found`, or has gone to its end. */
static char *searched(const char *text, char *found, size_t size) {
  if (found)
    reads(text, found + size - text);
  else
    reads_string(text);
  return found;
}

CHECKED(char *, strchr, const char *text, int byte) {
  return searched(text, LIBC(strchr)(text, byte), 1);
}

CHECKED(char *, strchrnul, const char *text, int byte) {
  return searched(text, LIBC(strchrnul)(text, byte), 1);
}

CHECKED(char *, strrchr, const char *text, int byte) {
  return reads_string(text), LIBC(strrchr)(text, byte);
}

CHECKED(char *, strpbrk, const char *text, const char *set) {
  return reads_string(set), searched(text, LIBC(strpbrk)(text, set), 1);
}

#define FINDS(name)                                                                                \
  CHECKED(char *, name, const char *text, const char *wanted) {                                    \
    return searched(text, LIBC(name)(text, wanted), reads_string(wanted));                         \
  }
FINDS(strstr)
FINDS(strcasestr)

#define SPANS(name)                                                                                \
  CHECKED(size_t, name, const char *text, const char *set) {                                       \
    reads_string(set);                                                                             \
    size_t length = LIBC(name)(text, set);                                                         \
    return reads(text, length + 1), length;                                                        \
  }
SPANS(strspn)
SPANS(strcspn)

/* ---- Numbers. Each function looks at the byte after the number too. ---- */

#define PARSES(type, name)                                                                         \
  CHECKED(type, name, const char *text, char **end, int base) {                                    \
    char *stop = (char *)text;                                                                     \
    type number = LIBC(name)(text, &stop, base);                                                   \
    reads(text, stop + 1 - text);                                                                  \
    if (end) writes(end, sizeof *end), *end = stop;                                                \
    return number;                                                                                 \
  }
/* From glibc 2.38, its headers call the functions of C23 by other names. */
#define PARSES_INTEGER(name) PARSES(long, name) PARSES(long, __isoc23_##name)
PARSES_INTEGER(strtol)
PARSES_INTEGER(strtoul)
PARSES_INTEGER(strtoll)
PARSES_INTEGER(strtoull)
/* These take no base, and ignore the register that would hold it. */
PARSES(double, strtod)
PARSES(float, strtof)

REPLACED(int, atoi, const char *text) { return (int)checked_strtol(text, NULL, 10); }
REPLACED(long, atol, const char *text) { return checked_strtol(text, NULL, 10); }
REPLACED(long, atoll, const char *text) { return checked_strtol(text, NULL, 10); }
#endif
