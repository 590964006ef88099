/* See deaths.h, and executor/deaths.py for how a death that the program planned is told apart. */
#include "deaths.h"

#include "descendants.h"
#include "os/text.h"

#include <sys/mman.h>

/* A death that has been pushed out of the table only costs two more runs when it recurs. */
enum { PLANNED_SLOTS = 4096 };

static struct {
  bool claimed, written;
  struct muzz_death first;
  uint64_t planned[PLANNED_SLOTS]; /* signatures */
} *deaths;

void os_start_deaths(void) {
  deaths = (void *)muzz_syscall(SYS_mmap, 0, sizeof *deaths, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static bool is_failure(enum muzz_outcome outcome) {
  return outcome == MUZZ_OUTCOME_CRASH || outcome == MUZZ_OUTCOME_MEMORY;
}

static bool counts(const struct muzz_death *death) {
  if (!is_failure(death->outcome)) return true;
  uint64_t *slot = &deaths->planned[death->signature % PLANNED_SLOTS];
  uint32_t treatment = muzz_shared->setup.deaths;
  if (treatment == MUZZ_DEATHS_PLANNED) *slot = death->signature;
  if (*slot == death->signature) return false;
  if (treatment == MUZZ_DEATHS_SPARED) muzz_syscall(SYS_exit_group, 0);
  return treatment == MUZZ_DEATHS_FATAL;
}

void muzz_die_as_child(const struct muzz_death *death, const char *message) {
  if (counts(death) && !__atomic_test_and_set(&deaths->claimed, __ATOMIC_ACQUIRE)) {
    struct muzz_death *first = &deaths->first;
    muzz_copy(first, death, sizeof *first);
    if (message)
      muzz_copy(first->message, message, OS_MIN(os_length(message), sizeof first->message - 1));
    __atomic_store_n(&deaths->written, true, __ATOMIC_RELEASE);
  }
  int signal = death->outcome == MUZZ_OUTCOME_CRASH    ? death->code
               : death->outcome == MUZZ_OUTCOME_MEMORY ? SIGABRT
                                                       : SIGKILL;
  os_set_action(signal, &(struct action){.handler = SIG_DFL});
  muzz_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){OS_BIT(signal)}, 0, sizeof(uint64_t));
  for (;;) muzz_syscall(SYS_tkill, muzz_syscall(SYS_gettid), signal);
}

const struct muzz_death *os_first_death(void) {
  return __atomic_load_n(&deaths->written, __ATOMIC_ACQUIRE) ? &deaths->first : NULL;
}

const struct muzz_death *muzz_review_children(enum muzz_outcome outcome, int code) {
  bool by_kernel = muzz_shared->setup.threading == MUZZ_THREADING_KERNEL;
  if (muzz_likely(!(os.touched & OS_TOUCHED_CHILDREN)) && !by_kernel) return NULL;
  if (outcome == MUZZ_OUTCOME_RESTART) return NULL;
  /* A child that the program does not wait for may be just about to fail. */
  if (!by_kernel && outcome <= MUZZ_OUTCOME_LIVELOCK && !os_first_death()) os_let_children_run();
  const struct muzz_death *death = os_first_death();
  if (!death) return NULL;
  if (!is_failure(death->outcome)) {
    if (death->outcome == MUZZ_OUTCOME_UNCONTROLLED)
      muzz_result->flags |= MUZZ_RESULT_NEEDS_ISOLATION;
    return death;
  }
  if (muzz_starting) return NULL;
  struct muzz_control *control = &muzz_shared->control;
  control->child_died = true;
  control->parent_outcome = outcome;
  control->parent_code = code;
  muzz_shared->record.address = death->address;
  muzz_copy(&muzz_shared->record.memory_error, &death->memory_error, sizeof death->memory_error);
  return death;
}

void os_forget_death(void) { deaths->claimed = deaths->written = false; }
