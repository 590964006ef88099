int g_var = -1;
void modify(int *pv) { *pv -= 2; }
#include "figure1_support.h"
void check(char *text) {
  if (is_rejected(text)) exit(1);
  else modify((int *)text);
}

void *compute(void *s_var) {
  g_var += 1;
  g_var *= 2;
  if (*(int *)s_var < 0)
    modify(s_var);
  pthread_mutex_lock(&guard);
  modify(&g_var);
  pthread_mutex_unlock(&guard);
  return s_var;
}

int main(int count, char **words) {
  char *text = load(words[count - 1]);
  check(text);
  pthread_t first, second;
  pthread_create(&first, NULL, compute, text);
  pthread_create(&second, NULL, compute, text + HALF);
  pthread_join(first, NULL);
  pthread_join(second, NULL);
  return 0;
}
