/* How each system call may fail or come up short under --inject, by its manual page. */
#include "faults.h"
#include "choices/choices.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define BIT(fault) (1U << MUZZ_IO_##fault)

static const int errors[] = {
    [MUZZ_IO_EIO] = EIO,       [MUZZ_IO_ENOSPC] = ENOSPC,   [MUZZ_IO_EMFILE] = EMFILE,
    [MUZZ_IO_ENOMEM] = ENOMEM, [MUZZ_IO_ENOBUFS] = ENOBUFS, [MUZZ_IO_EINTR] = EINTR,
};

/* The arguments that say how much a call transfers. */
struct extent {
  struct iovec *pieces; /* null if the size is the call's third argument */
  size_t count;
  size_t size;
  bool writes;
};

static bool find_extent(const struct call *call, struct extent *extent) {
  long number = call->number;
  *extent = (struct extent){.size = call->a[2],
                            .writes = number == SYS_write || number == SYS_pwrite64 ||
                                      number == SYS_sendto || number == SYS_writev ||
                                      number == SYS_pwritev || number == SYS_pwritev2 ||
                                      number == SYS_sendmsg};
  switch (number) {
  case SYS_read:
  case SYS_write:
  case SYS_pread64:
  case SYS_pwrite64:
  case SYS_sendto:
  case SYS_recvfrom:
    return true;
  case SYS_sendmsg:
  case SYS_recvmsg:
    extent->pieces = ((struct msghdr *)call->a[1])->msg_iov;
    extent->count = ((struct msghdr *)call->a[1])->msg_iovlen;
    break;
  case SYS_readv:
  case SYS_writev:
  case SYS_preadv:
  case SYS_pwritev:
  case SYS_preadv2:
  case SYS_pwritev2:
    extent->pieces = (struct iovec *)call->a[1];
    extent->count = (unsigned)call->a[2];
    break;
  default:
    return false;
  }
  if (extent->count > IOV_MAX) return false;
  extent->size = os_total_size(extent->pieces, extent->count);
  return true;
}

/* A call fails with EINTR only after a handler that does not ask for it to be restarted. */
static bool may_be_interrupted(int fd) {
  for (int signal = 1; signal < SIGRTMIN - 2; signal++) {
    const struct action *action = &os_actions[signal];
    bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
                    signal == SIGABRT;
    if ((uintptr_t)action->handler > (uintptr_t)SIG_IGN && !(action->flags & SA_RESTART) &&
        !is_fault && !(muzz_current->signal_mask & OS_BIT(signal)))
      return os_blocking(fd);
  }
  return false;
}

static uint32_t transfer_faults(const struct call *call, const struct extent *extent) {
  int fd = call->a[0];
  const struct descriptor *descriptor = os_descriptor(fd);
  bool waits_for_all = (call->number == SYS_recvfrom && call->a[3] & MSG_WAITALL) ||
                       (call->number == SYS_recvmsg && call->a[2] & MSG_WAITALL);
  uint32_t shortfalls = (extent->size > 1 ? BIT(HALF) : 0) | (extent->size > 3 ? BIT(ONE_BYTE) : 0);
  if (!extent->size) return 0;
  switch (descriptor->kind) {
  case OS_OUTPUT: /* A test is judged by what it prints, and every program's errors are shown. */
    if (fd == STDERR_FILENO || muzz_shared->setup.judging != MUZZ_JUDGING_UNLESS_INPUT) return 0;
    /* fall through */
  case OS_FILE:
  case OS_INPUT:
    if (descriptor->flags & OS_SYSTEM && !extent->writes) return 0;
    return shortfalls | (extent->writes ? BIT(ENOSPC) : BIT(EIO));
  case OS_PIPE:
  case OS_SOCKET:
    /* A packet is sent and received whole, and so is a small write to a pipe. */
    if (descriptor->flags & OS_PACKETS || waits_for_all ||
        (descriptor->kind == OS_PIPE && extent->writes && extent->size <= PIPE_BUF))
      shortfalls = 0;
    return shortfalls | (extent->writes ? BIT(ENOBUFS) : BIT(ENOMEM)) |
           (may_be_interrupted(fd) ? BIT(EINTR) : 0);
  default:
    return 0;
  }
}

static uint32_t other_faults(const struct call *call) {
  switch (call->number) {
  case SYS_openat:
  case SYS_dup:
  case SYS_pipe2:
  case SYS_socket:
  case SYS_socketpair:
  case SYS_accept:
  case SYS_accept4:
  case SYS_eventfd2:
  case SYS_epoll_create1:
  case SYS_timerfd_create:
  case SYS_memfd_create:
    return BIT(EMFILE);
  case SYS_fsync:
  case SYS_fdatasync:
  case SYS_ftruncate:
    return os_descriptor(call->a[0])->kind == OS_FILE ? BIT(EIO) : 0;
  case SYS_close: /* reports the failure of an earlier write */
    return os_descriptor(call->a[0])->kind == OS_FILE &&
                   os_kernel(SYS_fcntl, call->a[0], F_GETFL) & O_ACCMODE
               ? BIT(EIO)
               : 0;
  case SYS_unlinkat:
    return BIT(EIO);
  case SYS_fallocate:
  case SYS_mkdirat:
  case SYS_renameat:
  case SYS_renameat2:
  case SYS_linkat:
  case SYS_symlinkat:
    return BIT(ENOSPC);
  default:
    return 0;
  }
}

/* The program's own list of pieces is left as it is, since other threads may read it. */
static long transfer_part(struct call *call, long (*handle)(struct call *),
                          const struct extent *extent, size_t size) {
  struct call part = *call;
  if (!extent->pieces) {
    part.a[2] = (long)size;
    return handle(&part);
  }
  struct iovec *pieces = muzz_allocate(extent->count * sizeof *pieces);
  for (size_t i = 0; i < extent->count; size -= pieces[i++].iov_len)
    pieces[i] = (struct iovec){extent->pieces[i].iov_base, OS_MIN(extent->pieces[i].iov_len, size)};
  if (call->number != SYS_sendmsg && call->number != SYS_recvmsg) {
    part.a[1] = (long)pieces;
    return handle(&part);
  }
  struct msghdr *given = (struct msghdr *)call->a[1], message = *given;
  message.msg_iov = pieces;
  part.a[1] = (long)&message;
  long result = handle(&part);
  message.msg_iov = given->msg_iov;
  if (!extent->writes) *given = message;
  return result;
}

long os_handle_fallibly(struct call *call, long (*handle)(struct call *)) {
  if (call->number == SYS_mmap || call->number == SYS_mremap) {
    bool grows = call->number == SYS_mmap || call->a[2] > call->a[1];
    return grows && muzz_fails(MUZZ_DECISION_MEMORY) ? -ENOMEM : handle(call);
  }
  if (!(muzz_fallible >> MUZZ_DECISION_IO & 1)) return handle(call);
  struct extent extent;
  uint32_t allowed =
      find_extent(call, &extent) ? transfer_faults(call, &extent) : other_faults(call);
  enum muzz_io_fault fault = allowed ? muzz_fault(MUZZ_DECISION_IO, allowed) : 0;
  if (!fault) return handle(call);
  if (fault == MUZZ_IO_HALF || fault == MUZZ_IO_ONE_BYTE)
    return transfer_part(call, handle, &extent, fault == MUZZ_IO_HALF ? extent.size / 2 : 1);
  /* Linux frees the descriptor even when it reports an error. */
  if (call->number == SYS_close) handle(call);
  return -errors[fault];
}
