/* The system calls on sockets. Each goes to the model of TCP and UDP, or to a real Unix socket. */
#include "inet.h"
#include "os/serving.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum { TYPE_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };
/* Linux gives up on a listener whose queue stays full after six more tries, at doubling intervals.
 */
#define CONNECT_TIMEOUT (127 * OS_SECOND)

static unsigned flags_of_type(long type) {
  return (type & ~TYPE_FLAGS) == SOCK_STREAM ? 0 : OS_PACKETS;
}

/* We do not learn which Unix socket is whose peer, so they all count as one channel. */
static long opened_unix(long fd, unsigned flags) {
  fd = os_opened(fd, OS_SOCKET, flags);
  if (fd >= 0) os.descriptors[fd].channel = OS_NETWORK;
  return fd;
}

static long open_socket(struct call *call) {
  int family = call->a[0], type = call->a[1] & ~TYPE_FLAGS, protocol = call->a[2];
  if (family == AF_UNIX) return opened_unix(os_pass(call), flags_of_type(type));
  if (family != AF_INET && family != AF_INET6) return -EAFNOSUPPORT;
  if (type == SOCK_RAW) return -EPERM;
  if (type != SOCK_STREAM && type != SOCK_DGRAM) return -ESOCKTNOSUPPORT;
  if (protocol && protocol != (type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP))
    return -EPROTONOSUPPORT;
  return LOCKED(os_open_placeholder(os_new_endpoint(family == AF_INET6, type == SOCK_DGRAM),
                                    call->a[1] & TYPE_FLAGS));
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

/* For a call that may have made another socket ready. */
static long finish(long result) {
  os_recheck();
  return result;
}

static long bind_name(struct call *call) {
  int fd = call->a[0];
  const struct sockaddr *given = (struct sockaddr *)call->a[1];
  struct unix_address real;
  long result = begin(call);
  if (result) return result;
  if (os_endpoint(fd))
    result = LOCKED(os_bind_port(os_endpoint(fd), given, call->a[2]));
  else if (!(result = os_to_alias(given, call->a[2], &real, true)))
    result = muzz_syscall(SYS_bind, fd, &real.local, real.size);
  if (!result && os.descriptors[fd].flags & OS_PACKETS) os.descriptors[fd].flags |= OS_PUBLIC;
  return result;
}

static long listen_on(struct call *call) {
  long result = begin(call);
  struct endpoint *self = os_endpoint(call->a[0]);
  if (result || (self && self->datagrams)) return result ?: -EOPNOTSUPP;
  result = self ? LOCKED(os_tcp_listen(self, call->a[1])) : os_pass(call);
  if (!result) os_descriptor(call->a[0])->flags |= OS_PUBLIC;
  return finish(result);
}

static long connect_tcp(const struct call *call, struct endpoint *self) {
  int fd = call->a[0];
  long result = finish(LOCKED(os_tcp_connect(self, (void *)call->a[1], call->a[2])));
  os_has_own_client |= !result || result == -EINPROGRESS;
  if ((result != -EINPROGRESS && result != -EALREADY) || !os_blocking(fd)) return result;
  int64_t end = muzz_now + CONNECT_TIMEOUT;
  for (uint32_t serial = self->serial; self->state == STATE_CONNECTING;) {
    long error = os_await_until(call, call->a[0], POLLOUT, end);
    if (self->serial != serial) return -EBADF;
    if (error == -ETIMEDOUT) LOCKED((os_tcp_disconnect(self), os_take_error(self)));
    if (error) return error == -EAGAIN ? result : error;
  }
  return finish(LOCKED(os_tcp_finish_connect(self)));
}

static long try_to_connect(const struct attempt *attempt) {
  int fd = attempt->a[0];
  const struct unix_address *real = (struct unix_address *)attempt->a[1];
  long mode = muzz_syscall(SYS_fcntl, fd, F_GETFL);
  muzz_syscall(SYS_fcntl, fd, F_SETFL, mode | O_NONBLOCK);
  long result = muzz_syscall(SYS_connect, fd, &real->local, real->size);
  os_has_own_client |= !result;
  muzz_syscall(SYS_fcntl, fd, F_SETFL, mode);
  return result;
}

static long connect_unix(const struct call *call) {
  int fd = call->a[0];
  struct unix_address real;
  long result = os_to_alias((struct sockaddr *)call->a[1], call->a[2], &real, false);
  if (result) return result;
  if (muzz_os_forked || !os_blocking(fd))
    return muzz_syscall(SYS_connect, fd, &real.local, real.size);
  return os_persist(call, (struct attempt){try_to_connect, {fd, (long)&real}, 0});
}

static long connect_to(struct call *call) {
  const struct sockaddr *given = (struct sockaddr *)call->a[1];
  long result = begin(call);
  if (result || (socklen_t)call->a[2] < sizeof given->sa_family) return result ?: -EINVAL;
  struct endpoint *self = os_endpoint(call->a[0]);
  os_publish(call->a[0]);
  if (!self) return finish(given->sa_family == AF_UNSPEC ? os_pass(call) : connect_unix(call));
  if (given->sa_family == AF_UNSPEC)
    return finish(LOCKED(self->datagrams ? os_udp_disconnect(self) : os_tcp_disconnect(self)));
  return self->datagrams ? LOCKED(os_udp_connect(self, given, call->a[2]))
                         : connect_tcp(call, self);
}

static long try_to_accept(int fd, void *buffer, socklen_t *size, int flags) {
  struct endpoint *self = os_endpoint(fd);
  if (self) {
    long accepted = self->datagrams ? -EOPNOTSUPP : LOCKED(os_tcp_accept(self, flags));
    if (accepted >= 0) os_give_address(self, &os_endpoint(accepted)->remote, buffer, size);
    return accepted;
  }
  int listens = 0;
  muzz_syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listens,
               &(socklen_t){sizeof listens});
  if (listens && !muzz_os_forked && !os_ready(fd, POLLIN)) return -EAGAIN;
  struct unix_address real = {.size = sizeof real.local};
  long accepted = opened_unix(muzz_syscall(SYS_accept4, fd, &real.local, &real.size, flags),
                              os_descriptor(fd)->flags & OS_PACKETS);
  if (accepted >= 0) os_from_alias(&real, buffer, size);
  return accepted;
}

static long accept_one(struct call *call) {
  int flags = call->number == SYS_accept4 ? call->a[3] : 0;
  long result = flags & ~TYPE_FLAGS ? -EINVAL : begin(call);
  while (!result) {
    int fd = call->a[0]; /* which changes if another thread closes it during the wait */
    result = try_to_accept(fd, (void *)call->a[1], (socklen_t *)call->a[2], flags);
    if (result >= 0) os_subscribe(fd);
    if (result != -EAGAIN) break;
    result = os_await(call, fd, POLLIN);
  }
  return finish(result);
}

static long shut_down(struct call *call) {
  long result = begin(call);
  struct endpoint *self = os_endpoint(call->a[0]);
  unsigned how = call->a[1] + 1; /* SHUT_RD, SHUT_WR and SHUT_RDWR become our bits */
  if (result || how - 1 > SHUT_RDWR) return result ?: -EINVAL;
  os_publish(call->a[0]);
  if (!self) return finish(os_pass(call));
  return finish(
      LOCKED(self->datagrams ? os_udp_shut_down(self, how) : os_tcp_shut_down(self, how)));
}

static long get_name(struct call *call) {
  const struct endpoint *self = os_endpoint(call->a[0]);
  void *buffer = (void *)call->a[1];
  socklen_t *size = (socklen_t *)call->a[2];
  bool of_peer = call->number == SYS_getpeername;
  if (self && of_peer && (self->state != STATE_CONNECTED || !self->remote.port)) return -ENOTCONN;
  if (self) return os_give_address(self, of_peer ? &self->remote : &self->local, buffer, size), 0;
  struct unix_address real = {.size = sizeof real.local};
  long result = muzz_syscall(call->number, call->a[0], &real.local, &real.size);
  if (!result) os_from_alias(&real, buffer, size);
  return result;
}

static long set_option(struct call *call) {
  struct endpoint *self = os_endpoint(call->a[0]);
  return self ? finish(LOCKED(os_set_option(self, call))) : os_pass(call);
}

static long get_option(struct call *call) {
  struct endpoint *self = os_endpoint(call->a[0]);
  if (self) return finish(LOCKED(os_get_option(self, call)));
  long result = os_pass(call);
  bool names_peer = !result && (int)call->a[1] == SOL_SOCKET && (int)call->a[2] == SO_PEERCRED;
  pid_t *peer = (pid_t *)call->a[3],
        own = muzz_os_forked ? os_ledger->worker : muzz_syscall(SYS_getpid);
  if (names_peer && *peer == own) *peer = OS_PID;
  return result;
}

long os_send(int fd, const struct msghdr *message, int flags) {
  struct endpoint *self = os_endpoint(fd);
  if (!self) return os_unix_send(fd, message, flags & ~OS_MSG_CONTINUED);
  if (flags & MSG_FASTOPEN && !self->datagrams) return -EOPNOTSUPP;
  if (flags & (self->datagrams ? MSG_MORE : MSG_OOB))
    muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0,
                 self->datagrams ? "send with MSG_MORE on UDP" : "send with MSG_OOB");
  return LOCKED((self->datagrams ? os_udp_send : os_tcp_send)(self, message, flags));
}

long os_receive(int fd, struct msghdr *message, int flags) {
  struct endpoint *self = os_endpoint(fd);
  if (!self) return os_unix_receive(fd, message, flags & ~OS_MSG_CONTINUED);
  if (flags & MSG_ERRQUEUE) return -EAGAIN;
  long result = LOCKED((self->datagrams ? os_udp_receive : os_tcp_receive)(self, message, flags));
  os_has_own_client |= result >= 0;
  return result;
}

struct timeval os_socket_timeout(int fd, short events) {
  const struct endpoint *self = os_endpoint(fd);
  if (self) return events & POLLIN ? self->options.receive_timeout : self->options.send_timeout;
  struct timeval limit = {0};
  muzz_syscall(SYS_getsockopt, fd, SOL_SOCKET, events & POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &limit,
               &(socklen_t){sizeof limit});
  return limit;
}

short os_socket_events(int fd) { return os_endpoint_events(os_endpoint(fd)); }

long os_control_socket(struct call *call) {
  const struct endpoint *self = os_endpoint(call->a[0]);
  unsigned request = call->a[1];
  int *answer = (int *)call->a[2];
  if (request != FIONREAD && request != SIOCOUTQ && request != SIOCATMARK) return os_pass(call);
  if (self->state == STATE_LISTENING) return -EINVAL;
  *answer = request != FIONREAD ? 0
            : self->datagrams   ? LOCKED(os_udp_next_size(self))
                                : self->received.size;
  return 0;
}

const struct rule os_socket_rules[] = {
    RULE(socket, open_socket, OS_CHILD),
    RULE(socketpair, open_pair, OS_CHILD),
    RULE(bind, bind_name, OS_FD | OS_CHILD),
    RULE(listen, listen_on, OS_FD | OS_CHILD),
    RULE(connect, connect_to, OS_FD | OS_CHILD),
    RULE(accept, accept_one, OS_FD | OS_CHILD),
    RULE(accept4, accept_one, OS_FD | OS_CHILD),
    RULE(shutdown, shut_down, OS_FD | OS_CHILD),
    RULE(getsockname, get_name, OS_FD | OS_CHILD),
    RULE(getpeername, get_name, OS_FD | OS_CHILD),
    RULE(setsockopt, set_option, OS_FD | OS_CHILD),
    RULE(getsockopt, get_option, OS_FD | OS_CHILD),
    {0},
};
