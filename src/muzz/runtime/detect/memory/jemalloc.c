/* jemalloc's own calls. A program that is linked with it may mix them with malloc and free. Those
 * are ours or a sanitizer's, so these have to use the same heap. Arenas and caches are ignored. */
#ifndef MUZZ_PLAIN
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The parts of `flags`: MALLOCX_LG_ALIGN and MALLOCX_ZERO. */
enum { ALIGNMENT_BITS = 0x3f, ZEROED = 0x40 };

#define JEMALLOC __attribute__((weak))
#pragma clang diagnostic ignored "-Wunused-parameter"

JEMALLOC void *mallocx(size_t size, int flags) {
  void *block = memalign(1UL << (flags & ALIGNMENT_BITS), size);
  return block && flags & ZEROED ? memset(block, 0, size) : block;
}

JEMALLOC void *rallocx(void *old, size_t size, int flags) {
  size_t old_size = malloc_usable_size(old);
  void *block = mallocx(size, flags);
  if (!block) return NULL;
  memcpy(block, old, size < old_size ? size : old_size);
  free(old);
  return block;
}

JEMALLOC size_t sallocx(const void *block, int flags) { return malloc_usable_size((void *)block); }

/* Resizing in place may always fail. */
JEMALLOC size_t xallocx(void *block, size_t size, size_t extra, int flags) {
  return malloc_usable_size(block);
}

/* A block has exactly the size that was asked for, so that a use of one more byte is seen. */
JEMALLOC size_t nallocx(size_t size, int flags) { return size <= PTRDIFF_MAX ? size : 0; }

JEMALLOC void dallocx(void *block, int flags) { free(block); }
JEMALLOC void sdallocx(void *block, size_t size, int flags) { free(block); }
#endif
