/* The processes. A server holds the started-up program and forks one worker at a time. The worker
 * takes batches from Python. On fibers it makes run after run; otherwise it makes one.
 *
 * Whatever a batch has come to is in shared memory, so a new worker goes on where one died. */
#include "core.h"
#include "os/os.h"
#include "reset/opening.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void __sanitizer_set_report_fd(void *descriptor) __attribute__((weak));

/* Exit statuses of a worker: Python has gone, or `setup.generation` has changed. */
enum { STOPPED = 71, OUTDATED = 72 };

static bool tainted;
static uint32_t generation;

void muzz_taint(void) { tainted = true; }

bool muzz_is_tainted(void) { return tainted; }

static _Noreturn void leave(int status) {
  for (;;) muzz_syscall(SYS_exit_group, status);
}

_Noreturn void muzz_restart(void) { muzz_end_run(MUZZ_OUTCOME_RESTART, 0, NULL); }

_Noreturn void muzz_start_again(bool enough) {
  if (enough && generation) {
    muzz_shared->control.running = false;
    muzz_shared->setup.generation++;
    leave(OUTDATED);
  }
  muzz_shared->control.stop_reason = MUZZ_OUTCOME_RESTART;
  leave(0);
}

void muzz_fork_early(void) {
  if (muzz_shared->setup.fork_early || muzz_shared->setup.direct) return;
  muzz_shared->setup.fork_early = true;
  muzz_restart();
}

/* Returns whether the batch is over. Python may then be filling the next one already. */
static bool reply_if_done(void) {
  struct muzz_control *control = &muzz_shared->control;
  if (!control->serving || (control->next < control->count && !control->halted)) return false;
  __atomic_store_n(&control->serving, false, __ATOMIC_RELEASE);
  muzz_syscall(SYS_write, MUZZ_REPLY_FD, "", 1);
  return true;
}

/* Returns whether the next run of this batch follows. */
static bool close_run(void) {
  struct muzz_control *control = &muzz_shared->control;
  const struct muzz_result *result = &muzz_shared->results[control->next];
  control->running = false;
  control->repeat = control->repeat == MUZZ_REPEAT_ASKED ? MUZZ_REPEAT_BEGUN : MUZZ_REPEAT_NO;
  control->repeats = control->repeat ? control->repeats + 1 : 0;
  control->child_died &= !control->repeat;
  if (control->repeat) return false;
  if (result->news & (MUZZ_NEWS_FAILURE | MUZZ_NEWS_SUSPECT) ||
      result->outcome >= MUZZ_OUTCOME_TIMEOUT || control->child_died)
    control->halted = true;
  control->next++;
  return !reply_if_done();
}

static void report_to_python(void) {
  /* The sanitizers tie the descriptor to a process id, so each process has to say it anew. */
  if (__sanitizer_set_report_fd && !muzz_shared->setup.direct)
    __sanitizer_set_report_fd((void *)MUZZ_REPORT_FD);
}

/* Returns in a new server for each generation, and stays behind as the program started up. */
void muzz_fork_servers(void) {
  if (!muzz_shared->setup.generation || !muzz_on_fibers || muzz_shared->setup.fork_early ||
      muzz_shared->setup.direct)
    return;
  for (;;) {
    generation = muzz_shared->setup.generation;
    long server = muzz_syscall(SYS_clone, SIGCHLD);
    if (server < 0) muzz_fail("muzz could not fork: the machine is out of memory or processes");
    if (!server) break;
    int status = 0;
    while (muzz_syscall(SYS_wait4, server, &status, 0, 0) == -EINTR) continue;
    if (!WIFEXITED(status) || WEXITSTATUS(status) != OUTDATED) leave(0);
  }
  muzz_syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  muzz_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
}

/* Returns in each worker. The server touches only its stack and shared memory from here on,
 * because a worker tells the pages that it wrote by their not being shared with the server. */
void muzz_fork_workers(void) {
  struct muzz_control *control = &muzz_shared->control;
  if (muzz_shared->setup.direct) return;
  long server = muzz_syscall(SYS_getpid);
  for (;;) {
    /* glibc's fork would hand the stacks of the parked threads out again. */
    long worker = muzz_syscall(SYS_clone, SIGCHLD);
    if (worker < 0) muzz_fail("muzz could not fork: the machine is out of memory or processes");
    if (!worker) break;
    int status = 0;
    while (muzz_syscall(SYS_wait4, worker, &status, 0, 0) == -EINTR) continue;
    muzz_os_sweep();
    bool started = control->worker == worker;
    control->worker = 0;
    if (control->running) {
      muzz_shared->results[control->next] = (struct muzz_result){
          .outcome = control->stop_reason ? control->stop_reason : MUZZ_OUTCOME_LOST,
          .code = status,
          .flags = MUZZ_RESULT_READ_INPUT,
      };
      close_run();
    } else if (!started || (WIFEXITED(status) && WEXITSTATUS(status) == STOPPED)) {
      leave(0);
    } else if (WIFEXITED(status) && WEXITSTATUS(status) == OUTDATED) {
      leave(OUTDATED);
    }
    reply_if_done();
  }
  muzz_syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (muzz_syscall(SYS_getppid) != server) leave(STOPPED);
  report_to_python();
}

static void await_command(void) {
  char bytes[64];
  while (!__atomic_load_n(&muzz_shared->control.serving, __ATOMIC_ACQUIRE)) {
    long received = muzz_syscall(SYS_read, MUZZ_COMMAND_FD, bytes, sizeof bytes);
    if (received <= 0 && received != -EINTR) leave(STOPPED);
  }
  if (generation && generation != muzz_shared->setup.generation) leave(OUTDATED);
}

_Noreturn void muzz_work(void) {
  struct muzz_control *control = &muzz_shared->control;
  bool resets = muzz_on_fibers && !muzz_shared->setup.fork_early;
  if (resets) muzz_adopt_snapshot();
  muzz_enter_worker();
  control->worker = control->thread = (int32_t)muzz_syscall(SYS_getpid);
  control->copied_bytes = 0;
  for (bool resumes = false;;) {
    if (!muzz_shared->setup.direct) await_command();
    control->running = true;
    (resumes ? muzz_resume_run : muzz_begin_run)(control->next);
    muzz_call_main();
    resumes = close_run() && muzz_has_kept_opening();
    if (!resets || tainted || !(resumes || muzz_drop_opening()) || !muzz_restore_snapshot())
      leave(0);
  }
}

_Noreturn void muzz_leave_run(void) {
  if (muzz_starting) {
    muzz_shared->startup = *muzz_result;
    leave(0);
  }
  if (muzz_on_fibers) muzz_return_to_worker();
  /* A debugger may start the same run again. */
  if (!muzz_shared->setup.direct) close_run();
  leave(muzz_shared->setup.direct && muzz_result->outcome > MUZZ_OUTCOME_REJECTED);
}
