/* What system libraries read from files on first use. Done once here, it need not be done in each
 * run, where it could take longer than the run itself. */
#include "os/layer.h"
#include "os/text.h"

#include <link.h>
#include <locale.h>
#include <string.h>
#include <sys/mman.h>

int omp_get_max_threads(void) __attribute__((weak));

/* Whether the program names a function of a shared library, or the end of one. To load a locale for
 * a program that has no use for it would move the heap by LANG, and so change the campaign. */
static bool imports(const char *ending) {
  const char *names = NULL;
  size_t size = 0;
  for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag; entry++) {
    if (entry->d_tag == DT_STRTAB) names = (char *)entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  return names && memmem(names, size, ending, os_length(ending) + 1);
}

void os_preload(void) {
  /* libc keeps a locale's files for as long as anything uses them. */
  if (imports("setlocale") || imports("localeC1EPKc")) (void)!newlocale(LC_ALL_MASK, "", NULL);
  tzset();
  if (omp_get_max_threads) omp_get_max_threads();
}

/* libomp makes a file by which a second copy of it could notice the first. With a real one,
 * start-up would have written a file, and so would have to be repeated for each run. */
OS_DISPLACE int shm_open(const char *name, int flags, mode_t mode) {
  if (flags & O_CREAT && os_skip(name, "/__KMP_REGISTERED_LIB_"))
    return os_opened(muzz_syscall(SYS_memfd_create, "libomp", MFD_CLOEXEC), OS_FILE, 0);
  return REAL(shm_open)(name, flags, mode);
}
