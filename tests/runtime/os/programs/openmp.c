// A sum over a team, with a task, a barrier and a critical section. -DFIXED protects the sum.
#include <assert.h>
#include <omp.h>

int main(void) {
  int squares[16], sum = 0, largest = 0, late = 0;
#pragma omp parallel
  {
#pragma omp for schedule(dynamic) reduction(max : largest)
    for (int i = 0; i < 16; i++)
      if ((squares[i] = i * i) > largest) largest = i * i;
#pragma omp single
#pragma omp task shared(late)
    late = squares[15];
#ifdef FIXED
#pragma omp critical
#endif
    sum += late + squares[omp_get_thread_num() % 16];
  }
  assert(largest == 225 && sum > 0);
}
