/* Sockets. All are Unix sockets underneath: see addresses.c. */
#include "sockets.h"

#include <netinet/in.h>

#define TYPE_BITS 15
#define BACKLOG_RETRY_NS 1000000
#define MAX_PORT_TRIES 64

static unsigned flags_of_type(long type) {
  return (type & TYPE_BITS) == SOCK_STREAM ? 0 : OS_PACKETS;
}

static long open_socket(struct call *call) {
  int family = call->a[0], type = call->a[1] & TYPE_BITS;
  if (family != AF_UNIX && family != AF_INET && family != AF_INET6) return -EAFNOSUPPORT;
  if (family != AF_UNIX && type != SOCK_STREAM && type != SOCK_DGRAM) return -EPERM;
  unsigned flags = family == AF_INET ? OS_INET : family == AF_INET6 ? OS_INET6 : 0;
  long fd = os_opened(os_kernel(SYS_socket, AF_UNIX, call->a[1], 0), OS_SOCKET,
                      flags | flags_of_type(type));
  /* We do not learn which socket is whose peer, so they all count as one channel. */
  if (fd >= 0) os.descriptors[fd].channel = OS_NETWORK;
  return fd;
}

static long open_pair(struct call *call) {
  return os_opened_pair(os_pass(call), (int *)call->a[3], OS_SOCKET, flags_of_type(call->a[1]));
}

/* The scheduling point of a call on a socket. Returns the error if it is none. */
static long begin(const struct call *call) {
  os_point(call, call->a[0]);
  enum kind kind = os_descriptor(call->a[0])->kind;
  return kind == OS_SOCKET ? 0 : kind ? -ENOTSOCK : -EBADF;
}

/* An internet socket gets a port when it first needs one. */
static void give_port(int fd) {
  if (!(os_descriptor(fd)->flags & OS_IP)) return;
  struct address real = {.size = sizeof real.local};
  muzz_syscall(SYS_getsockname, fd, &real.local, &real.size);
  if (real.size > sizeof real.local.sun_family) return;
  for (int tries = 0; tries < MAX_PORT_TRIES; tries++) {
    os_next_port(&real);
    if (muzz_syscall(SYS_bind, fd, &real.local, real.size) != -EADDRINUSE) return;
  }
}

static long bind_name(struct call *call) {
  int fd = call->a[0];
  struct address real;
  long result = begin(call);
  if (!result) result = os_to_alias(fd, (struct sockaddr *)call->a[1], call->a[2], &real, true);
  if (!result) result = muzz_syscall(SYS_bind, fd, &real.local, real.size);
  if (!result && os.descriptors[fd].flags & OS_PACKETS) os.descriptors[fd].flags |= OS_PUBLIC;
  return result;
}

static long listen_on(struct call *call) {
  int fd = call->a[0];
  long result = begin(call);
  if (result) return result;
  give_port(fd);
  os.descriptors[fd].flags |= OS_PUBLIC;
  /* TCP keeps a client waiting when the queue is full, where a Unix socket would refuse it. */
  return muzz_syscall(SYS_listen, fd, SOMAXCONN);
}

static long connect_to(struct call *call) {
  int fd = call->a[0];
  const struct sockaddr *given = (struct sockaddr *)call->a[1];
  struct address real;
  long result = begin(call);
  if (!result && given->sa_family == AF_UNSPEC) return os_pass(call);
  if (!result) result = os_to_alias(fd, given, call->a[2], &real, false);
  if (result) return result;
  give_port(fd);
  if (muzz_os_forked) return muzz_syscall(SYS_connect, fd, &real.local, real.size);
  os_publish(fd);
  long mode = muzz_syscall(SYS_fcntl, fd, F_GETFL);
  do {
    muzz_syscall(SYS_fcntl, fd, F_SETFL, mode | O_NONBLOCK);
    result = muzz_syscall(SYS_connect, fd, &real.local, real.size);
    muzz_syscall(SYS_fcntl, fd, F_SETFL, mode);
  } while (result == -EAGAIN && !(mode & O_NONBLOCK) &&
           os_wait(call, MUZZ_OP_SLEEP, NULL, muzz_now + BACKLOG_RETRY_NS, true) != -EINTR);
  os_recheck();
  return result == -EPROTOTYPE ? -ECONNREFUSED : result;
}

static long accept_one(struct call *call) {
  int fd = call->a[0];
  long result = begin(call);
  while (!result && !muzz_os_forked && !os_ready(fd, POLLIN)) result = os_await(call, fd, POLLIN);
  if (result) return result;
  struct address real = {.size = sizeof real.local};
  long flags = call->number == SYS_accept4 ? call->a[3] : 0;
  result = os_opened(muzz_syscall(SYS_accept4, fd, &real.local, &real.size, flags), OS_SOCKET,
                     os_descriptor(fd)->flags & (OS_IP | OS_PACKETS));
  if (result < 0) return result;
  os.descriptors[result].channel = OS_NETWORK;
  os_from_alias(fd, &real, (void *)call->a[1], (socklen_t *)call->a[2]);
  if (!muzz_os_forked) muzz_acquire(os_channel(fd));
  return result;
}

static long shut_down(struct call *call) {
  long result = begin(call);
  if (result) return result;
  os_publish(call->a[0]);
  result = os_pass(call);
  os_recheck();
  return result;
}

static long get_name(struct call *call) {
  struct address real = {.size = sizeof real.local};
  long result = muzz_syscall(call->number, call->a[0], &real.local, &real.size);
  if (!result) os_from_alias(call->a[0], &real, (void *)call->a[1], (socklen_t *)call->a[2]);
  return result;
}

static long set_option(struct call *call) {
  if (!(os_descriptor(call->a[0])->flags & OS_IP)) return os_pass(call);
  if ((int)call->a[1] != SOL_SOCKET) return 0;
  long result = os_pass(call);
  return result == -EOPNOTSUPP ? 0 : result;
}

static long get_option(struct call *call) {
  unsigned flags = os_descriptor(call->a[0])->flags;
  if (flags & OS_IP && (int)call->a[1] != SOL_SOCKET) {
    muzz_fill((void *)call->a[3], 0, *(socklen_t *)call->a[4]);
    return 0;
  }
  long result = os_pass(call);
  if (!result && flags & OS_IP && (int)call->a[2] == SO_DOMAIN)
    *(int *)call->a[3] = flags & OS_INET ? AF_INET : AF_INET6;
  return result;
}

long os_send(int fd, const struct msghdr *message, int flags) {
  unsigned traits = os_descriptor(fd)->flags;
  struct msghdr actual = *message;
  struct address real;
  actual.msg_name = NULL;
  actual.msg_namelen = 0;
  if (message->msg_name && message->msg_namelen && traits & OS_PACKETS) {
    long result = os_to_alias(fd, message->msg_name, message->msg_namelen, &real, false);
    if (result) return result;
    give_port(fd);
    actual.msg_name = &real.local;
    actual.msg_namelen = real.size;
  }
  if (traits & OS_IP) actual.msg_controllen = 0;
  long result = muzz_syscall(SYS_sendmsg, fd, &actual, flags | MSG_DONTWAIT | MSG_NOSIGNAL);
  /* UDP loses a packet that nobody has room for, or is there for. */
  if (traits & OS_IP && actual.msg_name && (result == -EAGAIN || result == -ECONNREFUSED))
    return os_total_size(message->msg_iov, message->msg_iovlen);
  return result;
}

static void adopt_descriptors(struct msghdr *message) {
  for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const int *fds = (int *)CMSG_DATA(part);
    for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof *fds; i++) {
      struct stat status;
      muzz_syscall(SYS_fstat, fds[i], &status);
      bool plain = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
      os_opened(fds[i],
                plain                      ? OS_FILE
                : S_ISSOCK(status.st_mode) ? OS_SOCKET
                                           : OS_PIPE,
                plain ? OS_USERS : 0);
      os.descriptors[fds[i]].channel = OS_NETWORK;
    }
  }
}

long os_receive(int fd, struct msghdr *message, int flags) {
  struct msghdr actual = *message;
  struct address real;
  actual.msg_name = &real.local;
  actual.msg_namelen = sizeof real.local;
  long result = muzz_syscall(SYS_recvmsg, fd, &actual, flags | MSG_DONTWAIT);
  if (result < 0) return result;
  real.size = actual.msg_namelen;
  os_from_alias(fd, &real, message->msg_name, &message->msg_namelen);
  message->msg_controllen = actual.msg_controllen;
  message->msg_flags = actual.msg_flags;
  adopt_descriptors(message);
  return result;
}

const struct rule os_socket_rules[] = {
    RULE(socket, open_socket, OS_CHILD),
    RULE(socketpair, open_pair, 0),
    RULE(bind, bind_name, OS_FD | OS_CHILD),
    RULE(listen, listen_on, OS_FD | OS_CHILD),
    RULE(connect, connect_to, OS_FD | OS_CANCEL | OS_CHILD),
    RULE(accept, accept_one, OS_FD | OS_CANCEL | OS_CHILD),
    RULE(accept4, accept_one, OS_FD | OS_CANCEL | OS_CHILD),
    RULE(shutdown, shut_down, OS_FD),
    RULE(getsockname, get_name, OS_FD | OS_CHILD),
    RULE(getpeername, get_name, OS_FD | OS_CHILD),
    RULE(setsockopt, set_option, OS_FD | OS_CHILD),
    RULE(getsockopt, get_option, OS_FD | OS_CHILD),
    {0},
};
