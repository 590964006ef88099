/* The second snapshot: copies of the pages that a run has changed by the end of its opening. While
 * it is kept, the reset takes those pages from here, and all others from the first. */
#include "opening.h"
#include "snapshot.h"

#ifdef MUZZ_FAST
#include "detect/memory/shadow.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

/* A worker gives up copies of more than KEPT_COPIES pages, by ending. */
enum { MAX_COPIES = 1 << 18, KEPT_COPIES = 1 << 12 };

bool muzz_has_second_snapshot;

static struct {
  uint32_t count;
  uint32_t runs_left;
  bool has_twin;
  /* In order, with the region above the page's number. Two regions may share a page of shadow. */
  uint64_t keys[MAX_COPIES];
  _Alignas(MUZZ_PAGE) char copies[MAX_COPIES][MUZZ_PAGE];
} *second;

void muzz_prepare_second_snapshot(void) { second = muzz_lasting(sizeof *second); }

static uint64_t key_of(const struct page *page) {
  return (uint64_t)page->region << 48 | (uintptr_t)page->start / MUZZ_PAGE;
}

const char *muzz_second_source(const struct page *page) {
  uint64_t key = key_of(page);
  for (uint32_t low = 0, high = second->count; low < high;) {
    uint32_t middle = (low + high) / 2;
    if (second->keys[middle] == key) return second->copies[middle];
    if (second->keys[middle] < key)
      low = middle + 1;
    else
      high = middle;
  }
  return NULL;
}

static bool copy_page(const struct page *page) {
  if (second->count == MAX_COPIES) return false;
  uint64_t *allowed = &muzz_shared->control.copied_bytes;
  if (*allowed <= second->count * MUZZ_PAGE) *allowed += MUZZ_PAGE;
  muzz_unchecked_copy(second->copies[second->count], page->start, MUZZ_PAGE);
  second->keys[second->count++] = key_of(page);
  return true;
}

bool muzz_take_second_snapshot(uint32_t runs) {
  second->runs_left = runs;
  muzz_has_second_snapshot = true;
  if (muzz_each_changed_page(copy_page)) return muzz_renew_sources(), true;
  second->count = 0;
  return muzz_has_second_snapshot = false;
}

bool muzz_drop_second_snapshot(void) {
  if (second->has_twin || second->count > KEPT_COPIES) return false;
  second->count = 0;
  muzz_renew_sources();
  return true;
}

/* Each reset reads all that the opening wrote, though the rest of a run may change little of it.
 * A page counts as written only while no other process maps it, so a *twin* that merely shares the
 * worker's memory ends that. It is the server's child, which the program cannot see, and which the
 * server ends with the worker. That then has to be replaced, and to fault its pages in again. */
bool muzz_forget_opening_writes(uint64_t waste, uint32_t page_count) {
  uint64_t price = 4 * FORK_COST + (uint64_t)page_count * FAULT_COST;
  if (second->has_twin || waste * --second->runs_left < price) return false;
  second->has_twin = true;
  long server = muzz_syscall(SYS_getppid);
  if (muzz_syscall(SYS_clone, CLONE_PARENT | CLONE_FILES | SIGCHLD)) return true;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, 0, 8);
  muzz_syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  while (muzz_syscall(SYS_getppid) == server) muzz_syscall(SYS_ppoll);
  for (;;) muzz_syscall(SYS_exit_group, 0);
}
#endif
