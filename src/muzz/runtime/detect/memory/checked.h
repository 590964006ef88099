/* How the runtime puts a checked version of a libc function in the place of libc's.
 *
 * The executable's definition comes first, so calls from prebuilt libraries are checked too. It is
 * weak, and so gives way to a program's own. */
#pragma once
#undef _FORTIFY_SOURCE
#include "detect/races/races.h"
#include "shadow.h"

struct muzz_libc_function {
  const char *name;
  void **address;
};

/* Begins the definition of `name`, in which LIBC(name) is libc's. All are looked up at start-up,
 * since what a run looks up is forgotten with the reset. */
#define CHECKED(type, name, ...)                                                                   \
  static type (*libc_##name)(__VA_ARGS__);                                                         \
  __attribute__((section("muzz_libc"), used)) static struct muzz_libc_function entry_##name = {    \
      #name, (void **)&libc_##name};                                                               \
  REPLACED(type, name, __VA_ARGS__)
/* For one that does not call libc's. The label keeps libc's headers from renaming or inlining it.
 */
#define REPLACED(type, name, ...)                                                                  \
  __attribute__((weak)) type checked_##name(__VA_ARGS__) __asm__(#name);                           \
  type checked_##name(__VA_ARGS__)
#define LIBC(name) (muzz_likely(libc_##name) ? libc_##name : (muzz_find_libc(), libc_##name))

static inline void accesses(const void *start, size_t size, bool writes) {
  muzz_race_range(start, size, writes);
  muzz_check_range(start, size, writes);
}
static inline void reads(const void *start, size_t size) { accesses(start, size, false); }
static inline void writes(const void *start, size_t size) { accesses(start, size, true); }

#pragma GCC visibility push(hidden)
/* Checks a string as far as its NUL, or for `limit` bytes, and returns its length. */
size_t muzz_check_string(const char *text, size_t limit, bool written);
#pragma GCC visibility pop

static inline size_t reads_string(const char *text) {
  return muzz_check_string(text, SIZE_MAX, false);
}
static inline void wrote_string(const char *text) { muzz_check_string(text, SIZE_MAX, true); }
