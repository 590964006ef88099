/* Checks the memory that system calls read and write, whoever makes them.
 *
 * That is done afterwards, and for the bytes that were really moved. A buffer that is freed while
 * its thread waits in the call is thus found too. */
#ifdef MUZZ_FAST
#include "checked.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

static void check_vectors(const struct iovec *vectors, size_t count, size_t moved, bool written) {
  reads(vectors, count * sizeof *vectors);
  for (size_t i = 0; i < count && moved; i++) {
    size_t size = vectors[i].iov_len < moved ? vectors[i].iov_len : moved;
    accesses(vectors[i].iov_base, size, written);
    moved -= size;
  }
}

void muzz_check_call(long number, const long *arguments, long result) {
  if (result < 0) return;
  void *first = (void *)arguments[0], *second = (void *)arguments[1];
  /* With MSG_TRUNC, the result is the length of the whole datagram. */
  size_t moved = (size_t)result < (size_t)arguments[2] ? result : arguments[2];
  const struct msghdr *message = second;
  switch (number) {
  case SYS_read:
  case SYS_pread64:
  case SYS_recvfrom:
  case SYS_getdents64:
    return writes(second, moved);
  case SYS_write:
  case SYS_pwrite64:
  case SYS_sendto:
    return reads(second, moved);
  case SYS_readv:
  case SYS_preadv:
  case SYS_preadv2:
    return check_vectors(second, arguments[2], result, true);
  case SYS_writev:
  case SYS_pwritev:
  case SYS_pwritev2:
    return check_vectors(second, arguments[2], result, false);
  case SYS_recvmsg:
  case SYS_sendmsg:
    return check_vectors(message->msg_iov, message->msg_iovlen, result, number == SYS_recvmsg);
  case SYS_getrandom:
  case SYS_getcwd:
    return writes(first, result);
  case SYS_readlinkat:
    return writes((void *)arguments[2], result);
  case SYS_openat:
    return (void)reads_string(second);
  case SYS_fstat:
    return writes(second, sizeof(struct stat));
  case SYS_newfstatat:
    return writes((void *)arguments[2], sizeof(struct stat));
  case SYS_pipe2:
    return writes(first, sizeof(int[2]));
  case SYS_ppoll:
    return writes(first, arguments[1] * sizeof(struct pollfd));
  case SYS_epoll_pwait:
    return writes(second, result * sizeof(struct epoll_event));
  default:
    return;
  }
}
#endif
