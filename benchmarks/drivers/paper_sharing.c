/* Remembers every access to every byte, and notes each instruction that touches a byte which
 * another thread touches too, one of them writing. It knows nothing of the static analysis. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BUCKETS (1 << 22)
#define MAX_INSTRUCTIONS (1 << 24)

struct use {
  struct use *next;
  uintptr_t word;
  uint32_t instruction, thread;
  uint8_t bytes;
  bool writes;
};

static struct use *buckets[BUCKETS], *spare, *spare_end;
static bool noted[MAX_INSTRUCTIONS];
static atomic_flag busy;
static uint32_t threads;
static _Thread_local uint32_t thread;

/* No address is used twice, so two owners of one address are never taken for sharers. */
void free(void *block) {}
int munmap(void *start, size_t size) { return 0; }
void *realloc(void *block, size_t size) {
  size_t old = malloc_usable_size(block);
  void *moved = malloc(size);
  return moved && block ? memcpy(moved, block, old < size ? old : size) : moved;
}

static void note(uint32_t instruction) {
  if (noted[instruction]) return;
  noted[instruction] = true;
  int file = open(getenv("SHARED_INSTRUCTIONS"), O_WRONLY | O_APPEND);
  if (write(file, &instruction, sizeof instruction) < 0) abort();
  close(file);
}

static void touch(struct use now) {
  struct use **bucket = &buckets[now.word % BUCKETS];
  for (struct use *use = *bucket; use; use = use->next)
    if (use->word == now.word && use->instruction == now.instruction && use->thread == now.thread &&
        use->writes == now.writes && !(now.bytes & ~use->bytes))
      return;
  for (struct use *use = *bucket; use; use = use->next)
    if (use->word == now.word && use->bytes & now.bytes && use->thread != now.thread &&
        (use->writes || now.writes))
      note(use->instruction), note(now.instruction);
  if (spare == spare_end) spare_end = (spare = calloc(4096, sizeof *spare)) + 4096;
  now.next = *bucket;
  *(*bucket = spare++) = now;
}

static void forget(struct use now) {
  for (struct use **link = &buckets[now.word % BUCKETS]; *link;)
    if ((*link)->word == now.word && !((*link)->bytes &= ~now.bytes))
      *link = (*link)->next;
    else
      link = &(*link)->next;
}

static void each_word(void (*visit)(struct use), struct use use, uintptr_t at, uint64_t size) {
  while (atomic_flag_test_and_set(&busy)) sched_yield();
  use.thread = thread = thread ? thread : ++threads;
  for (uintptr_t end = at + size; at < end; at = (at | 7) + 1) {
    unsigned count = end - at < 8 ? end - at : 8;
    use.word = at / 8;
    use.bytes = ((1 << count) - 1) << at % 8;
    visit(use);
  }
  atomic_flag_clear(&busy);
}

void sharing_read(uint32_t instruction, void *address, uint64_t size) {
  each_word(touch, (struct use){.instruction = instruction}, (uintptr_t)address, size);
}

void sharing_write(uint32_t instruction, void *address, uint64_t size) {
  each_word(touch, (struct use){.instruction = instruction, .writes = 1}, (uintptr_t)address, size);
}

void sharing_free(uint32_t instruction, void *block, uint64_t unused) {
  sharing_write(instruction, block, malloc_usable_size(block));
}

/* A local variable comes into being where another may have been. */
void sharing_fresh(uint32_t size, void *address, uint64_t count) {
  each_word(forget, (struct use){0}, (uintptr_t)address, size * count);
}

/* glibc would give an ended thread's stack and thread-local variables to the next thread. */
int pthread_create(pthread_t *handle, const pthread_attr_t *given, void *(*start)(void *),
                   void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (given) attributes = *given;
  size_t size = 16 << 20;
  void *stack = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_attr_setstack(&attributes, stack, size);
  __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
  return create(handle, &attributes, start, argument);
}
