/* Locks, condition variables, barriers and semaphores in memory that is mapped as shared.
 *
 * Another process may use them through glibc, so glibc's own code runs for us too. The scheduler
 * still decides: each call is a scheduling point, and its waits arrive as futex calls. */
#include "sync.h"

#include <linux/futex.h>
#include <unistd.h>

/* Where in its record of a thread glibc lists the robust mutexes that the thread holds. */
static ptrdiff_t robust_list_offset;

static bool releases(enum muzz_op op) {
  return op == MUZZ_OP_UNLOCK || op == MUZZ_OP_SEMAPHORE_POST || op == MUZZ_OP_BARRIER;
}

void muzz_begin_shared(enum muzz_op op, const void *object) {
  muzz_point(op, object);
  if (releases(op)) muzz_release(object);
}

int muzz_end_shared(enum muzz_op op, const void *object, int result) {
  if (!result || result == EOWNERDEAD || op == MUZZ_OP_BARRIER) {
    if (op == MUZZ_OP_BARRIER || !releases(op)) muzz_acquire(object);
    /* We cannot see what another process does, so any use may be progress. */
    muzz_progress();
  } else {
    muzz_observe(object, 0);
  }
  return result;
}

void muzz_find_robust_list(void) {
  char *head = NULL;
  muzz_syscall(SYS_get_robust_list, 0, &head, &(size_t){0});
  robust_list_offset = head ? head - (char *)pthread_self() : 0;
}

/* Does what the kernel does when a thread ends, which it never learns of a fiber. */
void muzz_abandon_shared_mutexes(void) {
  struct robust_list_head *head = (void *)((char *)pthread_self() + robust_list_offset);
  while (robust_list_offset && head->list.next != &head->list) {
    /* The lowest bit marks a mutex that inherits priority. */
    struct robust_list *entry = (struct robust_list *)((uintptr_t)head->list.next & ~1UL);
    uint32_t *word = (uint32_t *)((char *)entry + head->futex_offset);
    if (!muzz_os_is_shared(word)) break;
    head->list.next = entry->next;
    muzz_release(word);
    __atomic_store_n(word, FUTEX_OWNER_DIED | FUTEX_WAITERS, __ATOMIC_RELEASE);
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
  }
}
