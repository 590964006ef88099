/* Each local variable reaches the other thread by another route. */
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define OPAQUE __attribute__((noinline))

struct link {
  struct link *next;
};
struct item {
  int *value;
  struct link link;
};
struct wide {
  long padding[3];
  int *value;
};
union pun {
  int *pointer;
  uintptr_t number;
};

uintptr_t tagged, shifted;
_Atomic(int *) exchanged;
union pun punned;
struct wide by_bytes, by_memcpy;
struct link *list;
int *table[8], *from_arguments, *by_value, **grown, *sorted[2], *from_assembly;
char *parsed_to;
int ends[2];
_Thread_local int own;
int *published;

OPAQUE static void copy_bytes(volatile char *to, const char *from, size_t size) {
  while (size--) *to++ = *from++;
}

OPAQUE static void take(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  from_arguments = va_arg(arguments, int *);
  by_value = va_arg(arguments, struct wide).value;
  va_end(arguments);
}

static int compare(const void *left, const void *right) { return **(int **)left - **(int **)right; }

static void *work(void *index) {
  int *piped;
  if (read(ends[0], &piped, sizeof piped) < 0) abort();
  ++*piped; // shared
  ++*(int *)(tagged & ~(uintptr_t)1); // shared
  ++*(int *)(shifted >> 16); // shared
  ++*atomic_load(&exchanged); // shared
  ++*(int *)punned.number; // shared
  ++*by_bytes.value; // shared
  ++*by_memcpy.value; // shared
  ++*((struct item *)((char *)list - offsetof(struct item, link)))->value; // shared
  ++*table[(long)index]; // shared
  ++*from_arguments; // shared
  ++*by_value; // shared
  ++*grown[0]; // shared
  ++*sorted[0]; // shared
  ++*parsed_to; // shared
  ++*published; // shared
  ++*from_assembly; // shared
  int *result = malloc(sizeof *result);
  *result = 1; // shared
  pthread_exit(result);
}

int main(int count, char **words) {
  int a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0, i = 0, j = 0, k = 0, l = 0, m = 0;
  int n = 0, *pointer = &a, *none = NULL, *result;
  char digits[] = "12x";
  if (pipe(ends) || write(ends[1], &pointer, sizeof pointer) < 0) abort();
  tagged = (uintptr_t)&b | 1;
  shifted = (uintptr_t)&c << 16 | count;
  atomic_compare_exchange_strong(&exchanged, &none, &d);
  punned.pointer = &e;
  copy_bytes((char *)&by_bytes, (char *)&(struct wide){.value = &f}, sizeof by_bytes);
  memcpy(&by_memcpy, &(struct wide){.value = &g}, sizeof by_memcpy * count);
  struct item item = {&h};
  list = &item.link;
  table[count] = &i;
  take(2, &j, (struct wide){.value = &k});
  int **small = malloc(sizeof *small);
  *small = &l;
  grown = realloc(small, 4096);
  sorted[0] = sorted[1] = &m;
  qsort(sorted, 2, sizeof *sorted, compare);
  strtol(digits, &parsed_to, 10);
  published = &own;
  __asm__("mov %1, %0" : "=r"(from_assembly) : "r"(&n));
  pthread_t thread;
  pthread_create(&thread, NULL, work, (void *)(long)count);
  pthread_join(thread, (void **)&result);
  int sum = a + b + c + d + e + f + g + h + i + j + k + l + m + n + own + *result; // shared
  free(result); // shared
  return sum != 16 || digits[2] != 'y'; // shared
}
