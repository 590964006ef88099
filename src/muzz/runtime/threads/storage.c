/* The thread-local storage of the parked threads, which fibers use one after another. */
#include "storage.h"
#include "detect/races/races.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

/* An entry in glibc's table of a thread's blocks of storage, one for each library. */
struct block {
  void *start, *to_free;
};

struct survey {
  size_t bytes;   /* that all libraries' storage takes */
  size_t last_id; /* of a library with any */
  char *lowest;   /* of the current thread's blocks */
};

/* Of the libraries that were loaded with the program. Their blocks lie just below a pthread_t. */
static size_t first_bytes, first_last_id;

static int add_library(struct dl_phdr_info *library, size_t size, void *argument) {
  struct survey *survey = argument;
  char *block = library->dlpi_tls_data;
  for (int i = 0; i < library->dlpi_phnum; i++)
    if (library->dlpi_phdr[i].p_type == PT_TLS)
      survey->bytes += library->dlpi_phdr[i].p_memsz + library->dlpi_phdr[i].p_align;
  if (library->dlpi_tls_modid > survey->last_id) survey->last_id = library->dlpi_tls_modid;
  if (block && block < survey->lowest) survey->lowest = block;
  return (void)size, 0;
}

static struct survey survey_libraries(void) {
  struct survey survey = {.lowest = (char *)pthread_self()};
  dl_iterate_phdr(add_library, &survey);
  return survey;
}

size_t muzz_measure_storage(void) {
  struct survey survey = survey_libraries();
  first_bytes = (char *)pthread_self() - survey.lowest;
  first_last_id = survey.last_id;
  return MUZZ_ROUND_UP(survey.bytes, MUZZ_PAGE);
}

size_t muzz_storage_bytes(void) { return first_bytes; }

static bool is_same(const char *one, const char *other, size_t size) {
  char difference = 0;
  for (size_t i = 0; i < size; i++) difference |= one[i] ^ other[i];
  return !difference;
}

/* Large storage is mostly untouched, and a page that is written has to be reset after the run. */
static void copy_changes(char *to, const char *from, size_t size) {
  for (size_t at = 0; at < size; at += MUZZ_PAGE) {
    size_t part = size - at < MUZZ_PAGE ? size - at : MUZZ_PAGE;
    if (size <= MUZZ_PAGE || !is_same(to + at, from + at, part))
      muzz_copy(to + at, from + at, part);
  }
}

void muzz_keep_storage(struct muzz_storage *storage, pthread_t handle, char *end) {
  static const char zeros[MUZZ_PAGE];
  char *start = (char *)handle - first_bytes;
  *storage = (struct muzz_storage){handle, end, muzz_lasting(end - start)};
  copy_changes(storage->fresh, start, end - start);
  /* glibc has written every page, and each parked thread would keep its own. */
  for (char *page = (char *)MUZZ_ROUND_UP((uintptr_t)start, MUZZ_PAGE);
       page + MUZZ_PAGE < (char *)handle; page += MUZZ_PAGE)
    if (is_same(page, zeros, MUZZ_PAGE)) muzz_syscall(SYS_madvise, page, MUZZ_PAGE, MADV_DONTNEED);
}

/* Does for the libraries that dlopen has loaded what glibc does when it uses a stack again. */
static void renew_plugins(pthread_t handle) {
  static void *(*initialise)(pthread_t, bool);
  struct block *blocks = MUZZ_STORAGE_TABLE(handle);
  for (size_t i = 1; i <= (size_t)blocks[-1].start; i++) {
    if (blocks[i].to_free)
      muzz_race_forget(blocks[i].to_free, malloc_usable_size(blocks[i].to_free));
    free(blocks[i].to_free);
    blocks[i] = (struct block){0};
  }
  if (!initialise) initialise = muzz_replaced("_dl_allocate_tls_init");
  initialise(handle, true);
}

/* glibc's record of the thread is put back too, as pthread_exit leaves stale clean-up handlers in
 * it. Its first two words are not, because they lead to the table, which may have moved. */
void muzz_renew_storage(const struct muzz_storage *storage) {
  if (survey_libraries().last_id > first_last_id) renew_plugins(storage->handle);
  char *handle = (char *)storage->handle, *rest = handle + 2 * sizeof(void *);
  copy_changes(handle - first_bytes, storage->fresh, first_bytes);
  muzz_copy(rest, storage->fresh + first_bytes + (rest - handle), storage->end - rest);
}
