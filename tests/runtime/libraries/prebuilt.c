// A library that is built without muzz, so none of its accesses is seen.
static int items, flags[4];

int prebuilt_count(void) { return __atomic_load_n(&items, __ATOMIC_SEQ_CST); }
int prebuilt_add(int amount) { return __atomic_add_fetch(&items, amount, __ATOMIC_SEQ_CST); }

void prebuilt_set(int flag) { __atomic_store_n(&flags[flag], 1, __ATOMIC_RELEASE); }
static int is_set(int flag) { return __atomic_load_n(&flags[flag], __ATOMIC_ACQUIRE); }

void prebuilt_spin(int flag) {
  while (!is_set(flag)) continue;
}

long prebuilt_spin_and_count(int flag) {
  long turns = 0;
  for (; !is_set(flag); turns++) __builtin_ia32_pause();
  return turns;
}

void prebuilt_spin_calling(int flag, long (*look)(long *)) {
  while (!is_set(flag)) look(0);
}

unsigned long prebuilt_compute(unsigned long state) {
  for (int i = 0; i < 50000000; i++) state = state * 6364136223846793005 + (state >> 33);
  return state;
}
