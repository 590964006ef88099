/* What system libraries read from files on first use. Done once here, it need not be done in each
 * run, where it could take longer than the run itself. */
#include "layer.h"

#include <locale.h>

int omp_get_max_threads(void) __attribute__((weak));

void os_warm_up(void) {
  /* libc keeps a locale's files for as long as anything uses them. */
  locale_t never_freed = newlocale(LC_ALL_MASK, "", NULL);
  (void)never_freed;
  tzset();
  if (!omp_get_max_threads) return;
  /* libomp leaves a file by which it could notice a second copy of itself, and can do without. */
  bool clean = !(os.touched & OS_TOUCHED_SCRATCH);
  omp_get_max_threads();
  if (!clean) return;
  os_empty_scratch();
  os.touched &= ~OS_TOUCHED_SCRATCH;
}
