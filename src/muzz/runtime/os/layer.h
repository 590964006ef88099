/* What the parts of this layer share. Each part lists the system calls that it handles in a table
 * of its own, and calls.c joins the tables. Handlers return what the kernel would: -errno on
 * failure. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <ucontext.h>

#define OS_SECOND 1000000000L
/* Above any real id, so that one of ours never names a real process. A thread's id is this plus
 * its number. */
#define OS_PID 5000000
/* Calls from this number on are newer than Linux 5.16. They fail with ENOSYS, and libc falls back
 * on older ones. */
#define OS_KNOWN_CALLS 449
/* What one run may print, write, create and fork: see docs/limits.md. */
#define OS_MAX_WRITTEN (256L << 20)
#define OS_MAX_CREATED 10000
#define OS_MAX_FORKS 256
#define OS_NAME_BYTES 16
#define OS_SET_DISPATCH 59 /* PR_SET_SYSCALL_USER_DISPATCH, which older headers lack */
/* The channel of sockets and named pipes, whose other ends we do not know. */
#define OS_NETWORK (MUZZ_FIRST_FD - 1)
/* The kernel's id for the clock of a thread's processor time. */
#define OS_THREAD_CLOCK(id) ((clockid_t)(~(unsigned)(id) << 3 | 6))
#define OS_BIT(signal) (1UL << ((signal) - 1))
#define OS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OS_FAILED(result) ((unsigned long)(result) > -4096UL)

struct call {
  long number;
  long a[6];
  ucontext_t *context; /* null for a call that was not trapped */
  const char *made_as; /* the name of the legacy call that this one stands for, if any */
  bool has_waited;     /* so it goes on waiting, even if its descriptor is made non-blocking */
};

enum rule_flags {
  OS_FD = 1,       /* the first argument is a descriptor */
  OS_CHILD = 4,    /* handled in the target's child processes too; other calls go to the kernel */
  OS_LEGACY = 8,   /* the handler only makes the modern form of the call */
  OS_TRAPPED = 16, /* the handler needs the registers, so the call must not bypass the trap */
};

struct rule {
  const char *name;
  long (*handle)(struct call *);
  uint16_t number;
  uint16_t flags;
};
#define RULE(name, handler, flags) {#name, handler, SYS_##name, flags}

/* The kernel's layout, which is not libc's. */
struct action {
  void *handler;
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

enum kind {
  OS_CLOSED,
  OS_FILE, /* and whatever else never blocks */
  OS_INPUT,
  OS_OUTPUT,
  OS_RANDOM,
  OS_FOLDER,
  OS_PIPE, /* from here on, a stream: using it may block */
  OS_COUNTER,
  OS_TIMER,
  OS_SIGNALS,
  OS_EPOLL,
  OS_SOCKET,
  OS_FOREIGN, /* a terminal, say: the world outside decides when it is ready */
};

enum descriptor_flags {
  OS_LASTING = 1,       /* it was open when start-up ended */
  OS_MOVED = 2,         /* lasting, and this run has used it */
  OS_PUBLIC = 4,        /* a socket on which a real program would hear from strangers */
  OS_MOVED_TO_COPY = 8, /* it was opened as one of the user's own files */
  OS_SYSTEM = 16,       /* in /dev, /proc or /sys */
  OS_PACKETS = 32,      /* a socket that keeps messages apart */
  OS_USERS = 64,        /* one of the user's own files, which must not change */
  OS_LISTED = 128,      /* a folder that has been read into a listing */
};

struct descriptor {
  uint8_t kind;
  uint8_t flags;
  uint16_t channel;  /* the same for duplicates, and for the two ends of a pipe */
  uint16_t endpoint; /* of a TCP or UDP socket: its place in the network's table; otherwise 0 */
};

/* What the run has changed outside memory, and so what muzz_os_end_run has to undo. */
enum touched {
  OS_TOUCHED_DESCRIPTORS = 1,
  OS_TOUCHED_INPUT = 2,
  OS_TOUCHED_SCRATCH = 4,
  OS_TOUCHED_MAPPINGS = 8,
  OS_TOUCHED_FOLDER = 16,
  OS_TOUCHED_CHILDREN = 32,
  OS_TOUCHED_UMASK = 64,
  OS_TOUCHED_MEMORY_FILES = 128,
  OS_TOUCHED_SOCKETS = 256,
};

/* Kept together, so that a run which enters the kernel dirties one page for it. */
struct layer {
  uint32_t touched;
  uint32_t descriptor_end;   /* none at or above this was ever open */
  uint32_t descriptor_limit; /* RLIMIT_NOFILE, if the program has set it */
  uint32_t created;          /* files and folders */
  uint32_t watchers;         /* threads that may be waiting for descriptors */
  int64_t printed;
  int64_t written;
  uint64_t draws;
  struct pending *pending;
  struct descriptor descriptors[MUZZ_FIRST_FD];
};

/* State that outlives a run, in memory that the server, its workers and the target's children all
 * share. */
struct ledger {
  uint64_t input_hash; /* of what the input file holds, or 0 */
  uint64_t input_size; /* at most */
  uint64_t signals;    /* sent to the target by its children */
  int32_t worker;      /* its real id, once it has children */
  uint32_t forks;
  uint32_t littered;       /* what the scratch folder holds beside the input */
  uint32_t setbacks;       /* recent runs that had to be repeated with real files */
  uint32_t real_file_runs; /* runs to go before memory files are tried again */
  int32_t exec_error;
  int32_t stack_size; /* see return_stack */
  char stack[2048];
};

/* A call, such as flock, that cannot be polled for: the only way to learn whether it would block is
 * to try it. */
struct attempt {
  long (*make)(const struct attempt *); /* returns -EAGAIN where it would block */
  long a[3];
  long result;
};

struct muzz_os_thread {
  struct pollfd *watched; /* while it waits for descriptors */
  uint32_t watched_count;
  struct call *call;   /* in which it waits */
  struct pollfd kept;  /* a copy of a descriptor that was closed meanwhile, unless fd is 0 */
  uint8_t interrupted; /* what the handlers that ran during its wait ask for */
  const char *waiting_in;
  struct attempt *attempt;         /* or while it waits for this to succeed */
  uint32_t futex_value;            /* that it expects, while it waits on a futex in shared memory */
  uint64_t awaited;                /* signals that it waits to take */
  const uint64_t *mask_after_wait; /* while sigsuspend or the like has put another in its place */
  stack_t signal_stack;
  uint64_t barred_cpus;
  int policy, priority, nice; /* kept only so that they can be read back */
  char name[OS_NAME_BYTES];
};
enum { OS_RESTART = 1, OS_FAIL = 2 };

enum spare_descriptors {
  OS_STDIN_FD = MUZZ_SPARE_FD, /* and the next two: copies of the standard descriptors */
  OS_HOME_FD = MUZZ_SPARE_FD + 3,
  OS_BACKING_FD, /* and the rest: see memory_mappings.c */
};

/* A sanitizer's interceptors are weak and come first, so only a strong symbol displaces one. */
#ifdef MUZZ_SANITIZED
#define OS_DISPLACE __attribute__((visibility("default")))
#else
#define OS_DISPLACE __attribute__((weak, visibility("default")))
#endif

#define UNLESS_IN_CHARGE(name, ...)                                                                \
  if (muzz_unlikely(!os_in_charge())) return REAL(name)(__VA_ARGS__)

#pragma GCC visibility push(hidden)

extern struct layer os;
extern struct ledger *os_ledger;

/* trap.c */
extern volatile char os_selector;
void os_install_handlers(void);
/* Installs our handler, if this is a signal that a fault raises. */
bool os_catch_fault(int signal);
void os_set_action(int signal, const struct action *action);
/* In a child that was given a stack of its own, which may be tiny: from now on every call is
 * trapped, and handled on the stack for faults. */
void os_spare_stack(void);
/* Makes a trapped clone call for a thread, which goes on from there and is trapped in its turn. */
long os_clone_thread(const struct call *call);
static inline bool os_in_charge(void) { return muzz_scheduling && os_selector; }

/* legacy_calls.c */
extern const struct rule os_legacy_rules[];

/* calls.c */
/* For a call that was not trapped: moves to a spare stack if this one has too little room. */
long os_emulate_with_room(struct call *call);
extern bool os_needs_no_trap[OS_KNOWN_CALLS];
void os_join_tables(void);
long os_emulate(struct call *call);
const char *os_name(const struct call *call);
long os_pass(struct call *call);
long os_pass_and_taint(struct call *call);
long os_succeed(struct call *call);
_Noreturn long os_uncontrolled(const struct call *call);
_Noreturn void os_limit(const char *message);
struct muzz_os_thread *os_state(struct muzz_thread *thread);
static inline struct muzz_os_thread *os_thread(void) { return os_state(muzz_current); }
/* Blocks. Returns 0 if woken, even for no reason, else -ETIMEDOUT or -EINTR. */
long os_wait(const struct call *call, enum muzz_op op, const void *object, int64_t deadline,
             bool restartable);
/* For our symbols: makes the call, and reports failure through errno. */
long os_call6(long number, long a, long b, long c, long d, long e, long f);
#define OS_CALL_(number, a, b, c, d, e, f, ...)                                                    \
  os_call6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define os_call(...) OS_CALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* clocks.c */
extern const struct rule os_clock_rules[];
bool os_valid_time(const struct timespec *time);
int64_t os_nanoseconds(const struct timespec *time);
struct timespec os_timespec(int64_t nanoseconds);
/* What CLOCK_REALTIME reads at this moment of the scheduler's time. At 0 it is the same always. */
struct timespec os_wall_time(int64_t moment);
/* The deadline that is `span` from now; MUZZ_NEVER for null. */
int64_t os_after(const struct timespec *span);

/* timers.c */
extern const struct rule os_timer_rules[];
void os_close_timer(unsigned channel);

/* futex.c */
extern const struct rule os_futex_rules[];
/* Wakes the threads whose futex another process has changed. */
void os_recheck_futexes(void);

/* signals.c and signal_calls.c */
extern const struct rule os_signal_rules[];
extern struct action os_actions[65];
/* To `thread`, or to the process if that is null. False if the same signal was still pending. */
bool os_post(struct muzz_thread *thread, const siginfo_t *info);
bool os_take(uint64_t set, siginfo_t *info);
uint64_t os_pending(bool anywhere);
void os_discard(int signal);
void os_discard_from_timer(int id);
void os_set_mask(uint64_t mask);
/* Ends the run, unless the target has a handler for this fault. */
void os_check_fatal(int signal, siginfo_t *info, ucontext_t *context);
void os_handle_fault(siginfo_t *info, ucontext_t *context);
bool os_on_signal_stack(void);
struct muzz_thread *os_find_thread(long id);
/* From the current thread to the one with this id, or with 0 to the process. */
long os_signal(long id, int signal, int code, union sigval value);
/* Installs the mask for a wait, until a handler has run or os_set_mask puts `old` back. True if a
 * handler has run already, which ends the wait. */
bool os_wait_with_mask(const uint64_t *mask, const uint64_t *old);
/* In a child process, where signals are real: hands the target's action to the kernel. */
void os_apply_action(int signal);
long os_read_signals(struct call *call, void *buffer, size_t size);
void os_refresh_signal_descriptors(void);

/* descriptors.c */
extern const struct rule os_descriptor_rules[];
void os_start_descriptors(void);
void os_keep_descriptors(void);
bool os_has_own_descriptors(void);
void os_undo_descriptors(void);
/* Records the outcome of a call that makes a descriptor, and returns it. */
long os_opened(long fd, enum kind kind, unsigned flags);
long os_copied(int fd, long copy);
/* Closes a descriptor, with no scheduling point. */
long os_close(int fd);
/* Sends to /dev/null what a process that we do not trap would print. */
void os_silence(void);
long os_opened_pair(long result, const int *ends, enum kind kind, unsigned flags);
/* The run is about to use `fd`: brings it to the state in which every run finds it. */
void os_use(int fd);
/* A scheduling point for something done to a descriptor or, with -1, to a file's name. */
void os_point(const struct call *call, int fd);
static inline struct descriptor *os_descriptor(long fd) {
  static struct descriptor closed;
  return (unsigned)fd < MUZZ_FIRST_FD ? &os.descriptors[(unsigned)fd] : &closed;
}
static inline void *os_channel(long fd) { return &os.descriptors[os_descriptor(fd)->channel]; }

/* transfer.c */
extern const struct rule os_transfer_rules[];
struct iovec;
size_t os_total_size(const struct iovec *pieces, size_t count);
/* Takes the outcome of a write to a file, and ends a run that has written too much. */
void os_print_prologue(void);
void os_count_written(long bytes);

/* readiness.c */
extern const struct rule os_readiness_rules[];
bool os_any_ready(struct pollfd *set, uint32_t count);
bool os_ready(int fd, short events);
bool os_blocking(int fd);
static inline bool os_may_wait(const struct call *call, int fd) {
  return call->has_waited || os_blocking(fd);
}
/* Waits until `fd` may be ready. Returns 0, -EAGAIN, -EINTR, or at `end` -ETIMEDOUT. */
long os_await_until(const struct call *call, int fd, short events, int64_t end);
static inline long os_await(const struct call *call, int fd, short events) {
  return os_await_until(call, fd, events, MUZZ_NEVER);
}
/* Has the attempt made, now and after each change, until it would not block. */
long os_persist(const struct call *call, struct attempt attempt);
/* The current thread is about to change a stream, in a way that orders it before others. */
void os_publish(int fd);
/* The current thread has seen such a change. */
void os_subscribe(int fd);
/* `fd` is about to be closed. As in the kernel, a call that waits for it keeps it open. */
void os_keep_for_waiters(int fd);
/* The current thread's call is over. */
void os_close_kept(void);
/* A stream has changed: wakes those who can now go on. */
void os_recheck(void);

/* child_waits.c. Returns like os_wait. `mask`, if not null, is the signal mask meanwhile. */
long os_wait_in_child(struct pollfd *set, uint32_t count, int64_t deadline, bool restartable,
                      const uint64_t *mask);

/* sockets.c */
extern const struct rule os_socket_rules[];

/* run.c: will this worker make another run? */
bool os_resets(void);
/* The permissions that a memory file gets. */
mode_t os_permitted(mode_t mode);

/* resuming.c. Ends the opening if later runs could not resume after this call. */
void os_before_call(long number);

/* memory_files.c. For any call that may concern the target's files, in place of muzz_syscall. */
long os_kernel6(long number, const long *a);
#define OS_KERNEL_(number, a, b, c, d, e, f, ...)                                                  \
  os_kernel6(number, (long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
#define os_kernel(...) OS_KERNEL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
static inline long os_lstat(const char *path, struct stat *status) {
  return os_kernel(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
/* Decides, on the run's first use of the scratch folder, whether that is kept in memory. */
bool os_choose_memory_files(void);
/* Has this run use real files. If it already has memory files, it is abandoned and repeated. */
void os_need_real_files(void);
void os_end_memory_files(void);

/* listing.c */
long os_list(struct call *call);
long os_seek_in_listing(struct call *call);

/* input.c */
uint64_t os_hash(const void *data, size_t size);
void os_offer_input(const uint8_t *input, size_t size);
void os_deliver_input(void);
void os_deliver_input_for_children(void);
void os_forget_input(void);

/* files.c, paths.c and scratch.c */
extern const struct rule os_file_rules[];
void os_start_scratch(void);
void os_empty_scratch(void);
/* Moves a descriptor that is open on one of the user's files to a private copy of that. Returns
 * whether the descriptor is now on a file that the run may change. */
bool os_own_descriptor(int fd);
/* Moves our descriptors to the copies that child processes have made. */
void os_follow_copies(void);
/* Gives a private file that has just been changed the virtual time. `path` may be null. */
void os_date(int fd, const char *path);
void os_keep_files(void);

/* preload.c */
void os_preload(void);

/* untrapped.c */
void os_start_untrapped(void);
void os_started_untrapped(void);
void os_begin_untrapped(void);

/* mappings.c */
extern const struct rule os_mapping_rules[];
void os_keep_mappings(void);
bool os_has_own_mappings(void);
void os_undo_mappings(void);
/* For the runs that resume from an opening. */
bool os_can_keep_mappings(void);
void os_copy_mappings(void);
void os_map_again(void);

/* identity.c */
extern const struct rule os_identity_rules[];
void os_set_name(struct muzz_thread *thread, const char *name);
uint64_t os_soft_limit(int resource);
void os_random(void *buffer, size_t size);

/* processors.c */
extern const struct rule os_processor_rules[];
/* Writes their numbers as a range, such as 0-3, and returns `text`. */
char *os_spell_processors(char *text);
/* Returns -ENOSYS for a file that does not tell of them. */
long os_open_processor_file(const char *path, int flags);

/* processes.c and children.c */
extern const struct rule os_process_rules[];
void os_become_child(void);
void os_expect_children(void);
void os_note_child(int pid);
/* The first child that has ended and has not been waited for, or -1. */
int os_oldest_ended_child(void);
long os_kill_other(long pid, int signal);
/* Lets child processes run until each has ended or waits. */
void os_settle(void);
void os_end_children(void);

#pragma GCC visibility pop
