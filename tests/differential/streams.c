// Calls on pipes, sockets and event descriptors, and the waits for them.
#include "interpreter.h"

#include <sys/ioctl.h>

// Ports from here on are the kernel's choice, so only the fact that there is one is printed.
enum { FIRST_CHOSEN_PORT = 10000, UNUSED_PORT = 7009, WATCHED = 12 };

union address {
  struct sockaddr any;
  struct sockaddr_in narrow;
  struct sockaddr_in6 wide;
  struct sockaddr_un local;
};

// `port` is a number, or `of5` for the port that descriptor 5 has. `host` may be `@name` too.
static socklen_t parse(union address *address, const char *host, const char *port) {
  memset(address, 0, sizeof *address);
  uint16_t number = htons(atoi(port));
  if (*port == 'o') {
    union address other = {0};
    getsockname(atoi(port + 2), &other.any, &(socklen_t){sizeof other});
    number = other.narrow.sin_port ?: htons(UNUSED_PORT);
  }
  if (*host == '@') {
    address->any.sa_family = AF_UNIX;
    return 3 + sprintf(address->local.sun_path + 1, "%s", host + 1);
  }
  if (inet_pton(AF_INET6, host, &address->wide.sin6_addr) == 1) {
    address->wide.sin6_family = AF_INET6, address->wide.sin6_port = number;
    return sizeof address->wide;
  }
  if (inet_pton(AF_INET, host, &address->narrow.sin_addr) == 1)
    address->narrow.sin_family = AF_INET, address->narrow.sin_port = number;
  return sizeof address->narrow;
}

static long show(long result, const union address *address, const socklen_t *size) {
  char host[INET6_ADDRSTRLEN];
  int family = address->any.sa_family, port = ntohs(address->narrow.sin_port);
  if (result < 0) return result;
  note(" size %u", *size);
  if (*size && family == AF_UNIX) note(" @%s", address->local.sun_path + 1);
  if (!*size || family == AF_UNIX) return result;
  const void *bytes = &address->wide.sin6_addr;
  inet_ntop(family, family == AF_INET ? &address->narrow.sin_addr : bytes, host, sizeof host);
  note(" %s port %d", host, port < FIRST_CHOSEN_PORT ? port : FIRST_CHOSEN_PORT);
  return result;
}

#define WITH_ADDRESS(expression)                                                                   \
  union address address = {0};                                                                     \
  socklen_t size = sizeof address;                                                                 \
  return expression

// Without this option, TCP holds small segments back for a real while.
CALL(socket) {
  int fd = socket(a[0], a[1], 0);
  if (a[0] != AF_UNIX && (a[1] & 15) == SOCK_STREAM)
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return fd;
}

CALL(socketpair) { return socketpair(AF_UNIX, a[0], 0, (int[2]){0}); }
CALL(pipe) { return pipe2((int[2]){0}, a[0]); }
CALL(eventfd) { return eventfd(a[0], a[1]); }
CALL(epoll_create) { return epoll_create1(0); }
CALL(close) { return close(a[0]); }
CALL(dup) { return dup(a[0]); }
CALL(dup2) { return dup2(a[0], a[1]); }
CALL(nonblocking) { return ioctl(a[0], FIONBIO, &(int){a[1]}); }
CALL(flags) { return fcntl(a[0], F_GETFL); }
CALL(listen) { return listen(a[0], a[1]); }
CALL(shutdown) { return shutdown(a[0], a[1]); }
CALL(bind) { WITH_ADDRESS(bind(a[0], &address.any, parse(&address, words[1], words[2]))); }
CALL(connect) { WITH_ADDRESS(connect(a[0], &address.any, parse(&address, words[1], words[2]))); }
CALL(accept) { WITH_ADDRESS(show(accept4(a[0], &address.any, &size, a[1]), &address, &size)); }
CALL(getsockname) { WITH_ADDRESS(show(getsockname(a[0], &address.any, &size), &address, &size)); }
CALL(getpeername) { WITH_ADDRESS(show(getpeername(a[0], &address.any, &size), &address, &size)); }

CALL(setsockopt) { return setsockopt(a[0], a[1], a[2], (int[]){a[3], a[4]}, 2 * sizeof(int)); }

CALL(getsockopt) {
  int value[2] = {0};
  socklen_t size = sizeof value;
  if (getsockopt(a[0], a[1], a[2], value, &size)) return -1;
  note(" %d %d", value[0], value[1]);
  return size;
}

CALL(queued) {
  int count;
  return ioctl(a[0], FIONREAD, &count) ?: count;
}

static __thread unsigned char buffer[70000];

// Each write differs from the last, so that lost or repeated data shows in the sums.
static void *fresh(size_t size) {
  static __thread unsigned char next;
  for (size_t i = 0; i < size; i++) buffer[i] = size == sizeof(uint64_t) ? !i : ++next;
  return buffer;
}

static long summed(long result, long room) {
  unsigned sum = 0;
  for (long i = 0; i < result && i < room; i++) sum = sum * 31 + buffer[i];
  if (result > 0) note(" sum %u", sum);
  return result;
}

static long unless_sigpipe(long result) {
  int error = errno;
  sigset_t set = mask(SIG_BLOCK, SIGPIPE);
  if (result < 0 && syscall(SYS_rt_sigtimedwait, &set, NULL, &(struct timespec){0}, 8) > 0)
    note(" SIGPIPE");
  errno = error;
  return result;
}

CALL(write) { return unless_sigpipe(write(a[0], fresh(a[1]), a[1])); }
CALL(read) { return summed(read(a[0], buffer, a[1]), a[1]); }
CALL(send) { return unless_sigpipe(send(a[0], fresh(a[1]), a[1], a[2])); }

CALL(sendto) {
  WITH_ADDRESS(unless_sigpipe(
      sendto(a[0], fresh(a[1]), a[1], a[2], &address.any, parse(&address, words[3], words[4]))));
}

CALL(recvmsg) {
  union address address = {0};
  char control[256];
  struct iovec halves[] = {{buffer, a[1] / 2}, {buffer + a[1] / 2, a[1] - a[1] / 2}};
  struct msghdr message = {&address, sizeof address, halves, 2, control, sizeof control};
  memset(buffer, 0, a[1]);
  long result = summed(recvmsg(a[0], &message, a[2]), a[1]);
  if (result < 0) return result;
  note(" flags %#x control %zu", message.msg_flags, message.msg_controllen);
  return show(result, &address, &message.msg_namelen);
}

// Sends descriptor a[1] through socket a[0].
CALL(pass) {
  struct cmsghdr part[2] = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(part), &(int){a[1]}, sizeof(int));
  struct msghdr message = {NULL, 0, &(struct iovec){fresh(1), 1}, 1, part, CMSG_SPACE(sizeof(int))};
  return sendmsg(a[0], &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

CALL(poll) {
  struct pollfd entry = {a[0], a[1]};
  long result = poll(&entry, 1, a[2]);
  note(" events %#x", entry.revents);
  return result;
}

// Shows the state of every descriptor.
CALL(poll_all) {
  struct pollfd set[WATCHED];
  for (int i = 0; i < WATCHED; i++) set[i] = (struct pollfd){3 + i, POLLIN | POLLOUT | POLLRDHUP};
  long result = poll(set, WATCHED, 0);
  for (int i = 0; i < WATCHED; i++)
    if (set[i].revents != POLLNVAL) note(" %d:%#x", set[i].fd, set[i].revents);
  return result;
}

// a[1] says by its bits which of the three sets hold the descriptor.
CALL(select) {
  fd_set sets[3] = {0};
  for (int i = 0; i < 3; i++)
    if (a[1] >> i & 1) FD_SET(a[0], &sets[i]);
  long result = select(a[0] + 1, sets, sets + 1, sets + 2, a[2] ? NULL : &(struct timeval){0});
  for (int i = 0; i < 3 && result > 0; i++) note(" %d", FD_ISSET(a[0], &sets[i]));
  return result;
}

CALL(epoll_ctl) { return epoll_ctl(a[0], a[1], a[2], &(struct epoll_event){a[3], {.fd = a[2]}}); }

// The order of the events is not specified, so they are printed by descriptor.
CALL(epoll_wait) {
  struct epoll_event events[WATCHED];
  long result = epoll_wait(a[0], events, WATCHED, a[1]);
  for (int fd = 0; fd < 100; fd++)
    for (int i = 0; i < result; i++)
      if (events[i].data.fd == fd) note(" %d:%#x", fd, events[i].events);
  return result;
}
