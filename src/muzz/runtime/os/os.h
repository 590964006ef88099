/* The layer between the target and the kernel, as the rest of the runtime sees it.
 *
 * Every system call made from outside the runtime's own code traps into this layer (Syscall
 * User Dispatch), which makes it deterministic, lets the scheduler do its waiting, and undoes it
 * after the run. */
#pragma once
#include "scheduler/scheduler.h"

#include <time.h>

#pragma GCC visibility push(hidden)

/* Once, before the program's constructors, in every kind of threading. Installs the handlers for
 * traps, for fatal signals (muzz_crash) and for MUZZ_STOP_SIGNAL (muzz_end_run). */
void muzz_os_start(void);
/* Start-up is over, and the snapshot is about to be taken. */
void muzz_os_started(void);
/* On each kernel thread that will run target code under our scheduler, and again after a fork. */
void muzz_os_enter_thread(void);
/* On a kernel thread that has run its last target code. */
void muzz_os_leave_thread(void);
/* Turns trapping on or off, for our own calls into libc, and returns what it was. */
bool muzz_os_trap(bool on);

/* This process is a child that the target forked. It has no scheduler, and no run to end. */
extern bool muzz_os_forked;

/* Before each run, in every kind of threading: puts the input where `setup.delivery` says. */
void muzz_os_begin_run(const uint8_t *input, size_t size);
/* After each run, however it ended, and before memory is reset: undoes what it did outside memory,
 * or calls muzz_taint. Sets MUZZ_RESULT_READ_INPUT and adds to the result's cost. */
void muzz_os_end_run(void);
/* In the server, once a worker has gone: clears away the files and processes that it left. Must
 * write only to its own stack and to lasting memory. */
void muzz_os_sweep(void);

/* Whether this run has memory files. If it fails it is repeated with real ones, in case the
 * imitation was to blame. */
bool muzz_os_files_in_memory(void);

/* Whether the run has asked for its input so far. */
bool muzz_os_has_read_input(void);

/* Whether all that the run has changed so far is in memory. */
bool muzz_os_is_as_started(void);

/* At the end of an opening: whether later runs could go on from here. */
bool muzz_os_can_resume(void);
/* Keeps what they need beside memory, or returns false. */
bool muzz_os_keep(void);
/* Before each of them, in place of muzz_os_begin_run; and after the last. */
void muzz_os_resume(void);
void muzz_os_drop_kept(void);

/* The target is about to exit. If it does so from its handler for a fatal signal, that is a crash.
 */
void muzz_os_check_fault(void);

/* On a thread whose `attention` is set, when it next runs: delivers its signals. */
void muzz_os_attend(void);
/* Whether a handler has run on this thread, since it last asked, that makes a wait fail with EINTR.
 * The kernel restarts only a wait that has no timeout. */
bool muzz_os_interrupted(bool restartable);
/* No thread can run. Waits for whatever outside the scheduler can still wake one (a child process,
 * say), and returns true if a thread was woken. */
bool muzz_os_idle(void);
/* The run seems stuck. Does not return if it is a server that only waits for clients. */
void muzz_os_check_serving(void);
/* Changes whenever the program may have learnt something from the kernel, or told it something. */
uint64_t muzz_os_news(void);
/* When the layer's own next timer is due, or MUZZ_NEVER; and what to do once it is. */
extern int64_t muzz_os_alarm;
void muzz_os_ring(void);

/* Whether the address is in memory that the program has mapped as shared. */
extern bool muzz_os_any_shared;
bool muzz_os_maps_shared(const void *address);
static inline bool muzz_os_is_shared(const void *address) {
  return muzz_unlikely(muzz_os_any_shared) && muzz_os_maps_shared(address);
}

/* The virtual deadline for an absolute time on `clock`. */
int64_t muzz_os_deadline(clockid_t clock, const struct timespec *time);

#pragma GCC visibility pop
