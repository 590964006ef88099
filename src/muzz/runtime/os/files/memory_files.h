/* The scratch folder in memory.
 *
 * A run of the search keeps its files in the runtime's own memory, where a call costs no more than
 * a copy and the reset is all the clearing up. Only common calls are imitated. A run that makes any
 * other, or that fails, is abandoned and made again with real files, as every recorded run is. */
#pragma once
#include "paths.h"

#include <sys/uio.h>

struct node {
  struct node *parent; /* null once it has been removed */
  struct node *first, *next;
  const char *name;
  char *content;
  size_t size;
  size_t filled; /* from here on the content is all zero */
  size_t room;   /* 0 while the content is the input's, and not ours to change */
  mode_t mode;
  uint32_t number;
  uint32_t opened; /* how many times */
  int backing;     /* the descriptor of the file that has the content instead, or 0 */
  bool is_copied;  /* into a mapping */
  /* The latest mapping of its backing, which may be gone. */
  struct view_of_file {
    uintptr_t start;
    size_t size, offset;
  } view;
  int64_t changed;
};

#pragma GCC visibility push(hidden)

/* Abandons the run, to be repeated with real files, if a call goes beyond what is imitated. */
static inline void os_imitate_only_if(bool imitated) {
  if (!imitated) muzz_repeat_run();
}

/* memory_names.c. A path is absolute, and in the scratch folder. */
void os_start_memory_files(void);
void os_memory_add_input(const uint8_t *input, size_t size);
long os_memory_find(const char *path, struct node **found);
long os_memory_make(const char *path, mode_t mode, struct node **made);
long os_memory_remove(const char *path, bool folder);
long os_memory_rename(const char *from, const char *to);
void os_memory_touch(struct node *node);
long os_memory_status(const struct node *node, struct stat *status);

/* memory_contents.c */
long os_memory_open(const char *path, int flags, mode_t mode);
bool os_is_memory_file(long fd);
bool os_any_memory_file(void);
/* A call on a memory file's descriptor, which is the first argument of all but mmap. */
long os_memory_call(long number, const long *a);

/* memory_mappings.c */
/* `access` is that of the descriptor, and `a` are the arguments of mmap. */
long os_memory_map(struct node *node, int access, const long *a);
/* Comes before the file's size is brought up to date. */
void os_write_backing(struct node *node, struct iovec piece, size_t offset);
bool os_any_backing(void);
void os_empty_backings(void);

#pragma GCC visibility pop
