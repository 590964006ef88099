// flags: -fopenmp
int main(void) {
  int cells[4] = {0}, sum = 0, last = 0;
#pragma omp parallel num_threads(4)
  {
#pragma omp for schedule(static, 1)
    for (int i = 0; i < 4; i++)
      cells[i] = i; // shared
#pragma omp for schedule(static, 1) reduction(+ : sum)
    for (int i = 0; i < 4; i++)
      sum += cells[3 - i]; // shared
    int chosen = 0;
#pragma omp single copyprivate(chosen)
    chosen = 5;
#pragma omp task firstprivate(chosen) shared(last)
#pragma omp critical
    last = chosen;
  }
  return sum + last != 11; // shared
}
