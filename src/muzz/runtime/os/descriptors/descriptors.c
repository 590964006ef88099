/* Knows what each descriptor is, keeps the target away from ours, and closes what a run opened. */
#include "os/confinement.h"
#include "os/network/network.h"

#include <linux/fs.h>
#include <linux/sockios.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#define CLOSE_RANGE_CLOEXEC_ 4
/* An upper bound on the size of the dynamic loader's code. */
#define LOADER_BYTES (256UL << 10)

/* Copying a larger file, only so that readers can lock it, would take each run milliseconds. */
#define LARGEST_SHARED_LOCK (16L << 20)

static struct descriptor standard[3];
static int64_t *first_offsets; /* of lasting descriptors */
static uintptr_t loader;
static char any_lock; /* orders the holders of locks on files */

void os_start_descriptors(void) {
  loader = getauxval(AT_BASE);
  for (int fd = 0; fd < 3; fd++) {
    muzz_syscall(SYS_dup3, fd, OS_STDIN_FD + fd, O_CLOEXEC);
    os_opened(fd, fd ? OS_OUTPUT : OS_INPUT, 0);
  }
}

void os_keep_descriptors(void) {
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) {
    struct descriptor *entry = &os.descriptors[fd];
    if (entry->kind == OS_CLOSED) continue;
    /* What is in a pipe or a socket would pass from one run to the next. */
    if (entry->kind >= OS_PIPE) muzz_fork_early();
    if (muzz_shared->setup.fork_early || muzz_shared->setup.direct) continue;
    entry->flags |= OS_LASTING;
    if (fd < 3) muzz_syscall(SYS_dup3, fd, OS_STDIN_FD + fd, O_CLOEXEC);
    if (entry->kind != OS_FILE && entry->kind != OS_FOLDER) continue;
    if (!first_offsets) first_offsets = muzz_lasting(MUZZ_FIRST_FD * sizeof *first_offsets);
    first_offsets[fd] = muzz_syscall(SYS_lseek, fd, 0, SEEK_CUR);
  }
  for (int fd = 0; fd < 3; fd++) standard[fd] = os.descriptors[fd];
}

void os_use(int fd) {
  struct descriptor *entry = &os.descriptors[fd];
  if (muzz_os_forked) return;
  if (entry->kind == OS_INPUT) {
    if (muzz_shared->setup.delivery == MUZZ_DELIVERY_STDIN) os_deliver_input();
  } else if (entry->kind != OS_OUTPUT && (entry->flags & (OS_LASTING | OS_MOVED)) == OS_LASTING) {
    /* Rewinding on first use, and not after the run, also covers a worker that was killed. */
    if (entry->kind == OS_FILE || entry->kind == OS_FOLDER)
      muzz_syscall(SYS_lseek, fd, first_offsets[fd], SEEK_SET);
    entry->flags |= OS_MOVED;
  }
}

bool os_has_own_descriptors(void) {
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) {
    struct descriptor entry = os.descriptors[fd];
    bool as_it_was = (entry.flags & (OS_LASTING | OS_MOVED)) == OS_LASTING;
    if (!as_it_was && (entry.kind || fd < 3)) return true;
  }
  return false;
}

void os_undo_descriptors(void) {
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) {
    struct descriptor entry = os.descriptors[fd];
    if (entry.flags & OS_LASTING) continue;
    if (fd < 3 && standard[fd].kind)
      muzz_syscall(SYS_dup3, OS_STDIN_FD + fd, fd);
    else if (entry.kind)
      muzz_syscall(SYS_close, fd);
  }
}

void os_silence(void) {
  long null = muzz_open("/dev/null", O_WRONLY);
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++)
    if (os.descriptors[fd].kind == OS_OUTPUT) muzz_syscall(SYS_dup3, null, fd);
  muzz_syscall(SYS_close, null);
}

/* A channel has the number of its first descriptor. Timers and signalfds keep their state by
 * channel, so they skip a number that the duplicate of a closed descriptor still uses. */
static uint16_t new_channel(long fd, enum kind kind) {
  if (kind != OS_TIMER && kind != OS_SIGNALS) return fd;
  uint16_t channel = fd;
  for (uint32_t other = 0; other < os.descriptor_end; other++) {
    if (os.descriptors[other].kind != kind || os.descriptors[other].channel != channel) continue;
    channel = (channel + 1) % MUZZ_FIRST_FD;
    other = -1;
  }
  return channel;
}

long os_opened(long fd, enum kind kind, unsigned flags) {
  if (os.descriptor_limit && fd >= os.descriptor_limit) return os_kernel(SYS_close, fd), -EMFILE;
  if (fd >= MUZZ_FIRST_FD) {
    muzz_syscall(SYS_close, fd);
    fd = -EMFILE;
  }
  if (fd == -EMFILE) os_limit("it had more than 1,000 files open");
  if (fd < 0) return fd;
  os.descriptors[fd] = (struct descriptor){kind, flags, new_channel(fd, kind)};
  os.touched |= OS_TOUCHED_DESCRIPTORS;
  if (fd >= os.descriptor_end) os.descriptor_end = fd + 1;
  return fd;
}

void os_point(const struct call *call, int fd) {
  if (muzz_os_forked) return;
  enum kind kind = os_descriptor(fd)->kind;
  if (kind < OS_PIPE && muzz_live_count == 1) return;
  /* The loader holds locks that the rest of the runtime needs. */
  if (call->context && MUZZ_PC(call->context) - loader < LOADER_BYTES) return;
  muzz_point(MUZZ_OP_IO, (void *)(intptr_t)(kind ? os_descriptor(fd)->channel : fd));
  if (os.touched & OS_TOUCHED_CHILDREN) os_settle();
}

/* `fd` is about to be closed or replaced. */
static void forget(int fd) {
  struct descriptor entry = os.descriptors[fd];
  if (entry.kind >= OS_PIPE) os_publish(fd);
  if (entry.endpoint || entry.kind == OS_EPOLL) os_socket_closing(fd);
  if (entry.kind == OS_FILE && !muzz_os_forked) muzz_release(&any_lock);
  if (entry.flags & OS_LASTING && fd > 2 && !muzz_os_forked) muzz_taint();
  os.descriptors[fd] = (struct descriptor){0};
  os.touched |= OS_TOUCHED_DESCRIPTORS;
  if (entry.kind == OS_TIMER && !muzz_os_forked) os_close_timer(entry.channel);
}

long os_close(int fd) {
  os_keep_for_waiters(fd);
  forget(fd);
  long result = os_kernel(SYS_close, fd);
  os_recheck();
  return result;
}

static long close_one(struct call *call) {
  unsigned fd = call->a[0];
  if (fd >= MUZZ_FIRST_FD) return -EBADF;
  if (os.descriptors[fd].kind) os_point(call, fd);
  return os_close(fd);
}

static long close_many(struct call *call) {
  unsigned first = call->a[0], last = call->a[1];
  if (first > last) return -EINVAL;
  if (first >= MUZZ_FIRST_FD) return 0;
  last = OS_MIN(last, MUZZ_FIRST_FD - 1);
  long flags = call->a[2] & CLOSE_RANGE_CLOEXEC_;
  for (unsigned fd = first; !flags && fd <= last && fd < os.descriptor_end; fd++) forget(fd);
  long result = os_kernel(SYS_close_range, first, last, flags);
  os_recheck();
  return result;
}

long os_copied(int fd, long copy) {
  struct descriptor entry = *os_descriptor(fd);
  copy = os_opened(copy, entry.kind, entry.flags & ~(OS_LASTING | OS_MOVED | OS_LISTED));
  if (copy < 0) return copy;
  os.descriptors[copy].channel = entry.channel;
  os.descriptors[copy].endpoint = entry.endpoint;
  return copy;
}

static long duplicate(struct call *call) { return os_copied(call->a[0], os_pass(call)); }

static long duplicate_onto(struct call *call) {
  unsigned fd = call->a[0], copy = call->a[1];
  if (copy >= MUZZ_FIRST_FD || (os.descriptor_limit && copy >= os.descriptor_limit)) return -EBADF;
  os_point(call, copy);
  os_keep_for_waiters(copy);
  long result = os_pass(call);
  if (result < 0) return result;
  forget(copy);
  os_copied(fd, copy);
  os_recheck();
  return result;
}

static long try_flock(const struct attempt *attempt) {
  return os_kernel(SYS_flock, attempt->a[0], attempt->a[1] | LOCK_NB);
}

static long try_record_lock(const struct attempt *attempt) {
  long command = (int)attempt->a[1] == F_SETLKW ? F_SETLK : F_OFD_SETLK;
  return os_kernel(SYS_fcntl, attempt->a[0], command, attempt->a[2]);
}

/* Whether a lock on one of the user's files, which is open only for reading, is not worth a copy.
 * A process's record locks never stand in its own way, and SQLite takes one for every read. */
static bool is_needless(const struct call *call) {
  int command = (int)call->a[1];
  bool shared = call->number == SYS_flock ? !(command & LOCK_EX)
                                          : ((struct flock *)call->a[2])->l_type != F_WRLCK;
  bool of_process = call->number == SYS_fcntl && (command == F_SETLK || command == F_SETLKW);
  if (shared && of_process && !(os.touched & OS_TOUCHED_CHILDREN)) return true;
  struct stat status = {0};
  muzz_syscall(SYS_fstat, call->a[0], &status);
  return shared && status.st_size > LARGEST_SHARED_LOCK;
}

static long lock_file(struct call *call) {
  const long *a = call->a;
  /* A lock on the user's own file would be seen outside the run, so it is taken on a copy. */
  if (os_descriptor(a[0])->flags & OS_USERS && (is_needless(call) || !os_own_descriptor(a[0])))
    return 0;
  if (muzz_os_forked) return os_pass(call);
  bool whole = call->number == SYS_flock;
  bool waits = whole ? !(a[1] & LOCK_NB) : (int)a[1] == F_SETLKW || (int)a[1] == F_OFD_SETLKW;
  os_point(call, -1);
  muzz_release(&any_lock);
  struct attempt attempt = {whole ? try_flock : try_record_lock, {a[0], a[1], a[2]}, 0};
  long result = waits ? os_persist(call, attempt) : os_pass(call);
  if (result)
    muzz_observe(&any_lock, 0);
  else
    muzz_acquire(&any_lock);
  os_recheck();
  return result;
}

/* The standard descriptors' flags belong to open files that outlast the worker. */
static bool is_standard(int fd) {
  return os_descriptor(fd)->kind == OS_INPUT || os_descriptor(fd)->kind == OS_OUTPUT;
}

static long control(struct call *call) {
  switch ((int)call->a[1]) {
  case F_DUPFD:
  case F_DUPFD_CLOEXEC:
    return (unsigned)call->a[2] < MUZZ_FIRST_FD ? duplicate(call) : -EINVAL;
  case F_SETLK:
  case F_SETLKW:
  case F_OFD_SETLK:
  case F_OFD_SETLKW:
    return lock_file(call);
  case F_SETOWN:
  case F_SETOWN_EX:
  case F_SETLEASE:
  case F_SETSIG:
  case F_NOTIFY:
    return muzz_os_forked ? os_pass_isolated(call) : os_uncontrolled(call);
  case F_SETFL:
  case F_ADD_SEALS:
    return is_standard(call->a[0]) ? 0 : os_pass(call);
  case F_SETFD:
    if (os_descriptor(call->a[0])->flags & OS_LASTING) return os_pass_and_taint(call);
    return os_pass(call);
  default:
    return os_pass(call);
  }
}

/* Other requests can change a file, a file system or a network interface through any descriptor. */
static bool is_harmless(unsigned request) {
  static const unsigned questions[] = {
      FS_IOC_GETFLAGS, FIGETBSZ,     SIOCATMARK,  SIOCGSTAMP_OLD, SIOCGIFCONF,   SIOCGIFNAME,
      SIOCGIFINDEX,    SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFNETMASK, SIOCGIFHWADDR, SIOCGIFMTU,
  };
  for (size_t i = 0; i < MUZZ_COUNT(questions); i++)
    if (request == questions[i]) return true;
  /* Those for terminals, of which a run has only its own, and the FIO ones for any descriptor. */
  return _IOC_TYPE(request) == _IOC_TYPE(TCGETS) && request != TIOCCONS;
}

static long control_device(struct call *call) {
  int fd = call->a[0];
  unsigned request = call->a[1];
  if (request == FIONREAD)
    os_point(call, fd);
  else if (is_standard(fd) && !muzz_os_forked)
    return request == FIONBIO ? 0 : -ENOTTY;
  else if (!is_harmless(request))
    return -ENOTTY;
  return os_descriptor(fd)->endpoint ? os_control_socket(call) : os_pass(call);
}

long os_opened_pair(long result, const int *ends, enum kind kind, unsigned flags) {
  if (result < 0) return os_opened(result, kind, flags);
  /* The second has the higher number, so if there is room for that, there is for the first. */
  result = os_opened(ends[1], kind, flags);
  if (result < 0) return os_kernel(SYS_close, ends[0]), result;
  os.descriptors[ends[1]].channel = ends[0];
  os_copied(ends[1], ends[0]);
  return 0;
}

static long open_pipe(struct call *call) {
  return os_opened_pair(os_pass(call), (int *)call->a[0], OS_PIPE, 0);
}

static long open_counter(struct call *call) { return os_opened(os_pass(call), OS_COUNTER, 0); }
static long open_epoll(struct call *call) { return os_opened(os_pass(call), OS_EPOLL, 0); }
static long open_foreign(struct call *call) { return os_opened(os_pass(call), OS_FOREIGN, 0); }

static long open_memory(struct call *call) {
  if (muzz_starting) muzz_fork_early();
  return os_opened(os_pass(call), OS_FILE, 0);
}

static long seek(struct call *call) {
  if (os_descriptor(call->a[0])->kind == OS_OUTPUT) return -ESPIPE;
  os_point(call, call->a[0]);
  return os_descriptor(call->a[0])->flags & OS_LISTED ? os_seek_in_listing(call) : os_pass(call);
}

/* Nothing that a run writes has to reach a disk. */
static long check_open(struct call *call) { return os_descriptor(call->a[0])->kind ? 0 : -EBADF; }

const struct rule os_descriptor_rules[] = {
    RULE(close, close_one, OS_CHILD),
    RULE(close_range, close_many, OS_CHILD),
    RULE(dup, duplicate, OS_FD | OS_CHILD),
    RULE(dup3, duplicate_onto, OS_FD | OS_CHILD),
    RULE(fcntl, control, OS_FD | OS_CHILD),
    RULE(ioctl, control_device, OS_FD | OS_CHILD),
    RULE(flock, lock_file, OS_FD | OS_CHILD),
    RULE(lseek, seek, OS_FD),
    RULE(pipe2, open_pipe, 0),
    RULE(eventfd2, open_counter, 0),
    RULE(epoll_create1, open_epoll, OS_CHILD),
    RULE(inotify_init1, open_foreign, 0),
    RULE(inotify_rm_watch, os_pass, OS_FD),
    RULE(memfd_create, open_memory, 0),
    RULE(fstatfs, os_pass, OS_FD),
    RULE(fgetxattr, os_pass, OS_FD),
    RULE(flistxattr, os_pass, OS_FD),
    RULE(fsync, check_open, 0),
    RULE(fdatasync, check_open, 0),
    RULE(syncfs, check_open, 0),
    RULE(sync_file_range, check_open, 0),
    RULE(fadvise64, check_open, 0),
    RULE(readahead, check_open, 0),
    {0},
};
