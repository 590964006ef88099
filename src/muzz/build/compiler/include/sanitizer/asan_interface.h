/* Turns on AddressSanitizer's two macros for poisoning, which do nothing in a build without it.
 *
 * The functions are weak, so the user's own executable still links and skips them. */
#pragma once
#include <stddef.h>

#if __has_include_next(<sanitizer/asan_interface.h>)
#include_next <sanitizer/asan_interface.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *, size_t);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *, size_t);
#ifdef __cplusplus
}
#endif

#undef ASAN_POISON_MEMORY_REGION
#undef ASAN_UNPOISON_MEMORY_REGION
#define ASAN_POISON_MEMORY_REGION(start, size)                                                     \
  (__asan_poison_memory_region ? __asan_poison_memory_region((start), (size))                      \
                               : ((void)(start), (void)(size)))
#define ASAN_UNPOISON_MEMORY_REGION(start, size)                                                   \
  (__asan_unpoison_memory_region ? __asan_unpoison_memory_region((start), (size))                  \
                                 : ((void)(start), (void)(size)))
