/* What system libraries read from files on first use. Done once here, it need not be done in each
 * run, where it could take longer than the run itself. */
#include "os/layer.h"
#include "os/text.h"

#include <locale.h>
#include <sys/mman.h>

int omp_get_max_threads(void) __attribute__((weak));

void os_preload(void) {
  /* libc keeps a locale's files for as long as anything uses them. */
  locale_t never_freed = newlocale(LC_ALL_MASK, "", NULL);
  (void)never_freed;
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
