// forked: .*omp_outlined.*
// flags: -fopenmp
#include <omp.h>
int total; // scope

int main(void) {
  omp_lock_t lock;
  omp_init_lock(&lock);
  total = 1;
#pragma omp parallel
  {
    total++; // scope
#pragma omp critical
    total += 2;
    omp_set_lock(&lock);
    total += 3;
    omp_unset_lock(&lock);
  }
  return total;
}
