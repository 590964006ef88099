/* The table of TCP and UDP sockets, and how long each entry lives.
 *
 * A socket is closed when the last descriptor for it goes, in whichever process and for whatever
 * reason. The kernel keeps that count for us: a placeholder has a name, which vanishes with it. */
#include "inet.h"

#include <linux/futex.h>
#include <sys/mman.h>

/* A process holds the lock for microseconds. After a second, it was killed while it held it. */
enum { LOCK_PAUSE_NS = 100000, LOCK_TRIES = OS_SECOND / LOCK_PAUSE_NS };

struct __attribute__((packed)) placeholder_name {
  sa_family_t family;
  char abstract;
  uint64_t network;
  uint32_t serial;
};

struct network *os_network;
uint64_t os_network_name;

void os_start_network(void) {
  muzz_syscall(SYS_getrandom, &os_network_name, sizeof os_network_name);
  os_network = (struct network *)muzz_syscall(SYS_mmap, 0, sizeof *os_network + OS_QUEUE_MEMORY,
                                              PROT_READ | PROT_WRITE,
                                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

void os_clear_network(void) {
  if (muzz_unlikely(os_network->serials))
    muzz_fill(os_network, 0, offsetof(struct network, endpoints));
}

static bool has_children(void) { return os.touched & OS_TOUCHED_CHILDREN; }

uint32_t os_lock_network(void) {
  for (int tries = 0; has_children() && tries < LOCK_TRIES; tries++) {
    if (!__atomic_exchange_n(&os_network->lock, 1, __ATOMIC_ACQUIRE)) break;
    muzz_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = LOCK_PAUSE_NS});
  }
  return os_network->changes;
}

void os_unlock_network(uint32_t changes_before) {
  if (!has_children()) return;
  __atomic_store_n(&os_network->lock, 0, __ATOMIC_RELEASE);
  if (os_network->changes != changes_before)
    muzz_syscall(SYS_futex, &os_network->changes, FUTEX_WAKE, INT32_MAX);
}

uint32_t os_network_changes(void) {
  return __atomic_load_n(&os_network->changes, __ATOMIC_ACQUIRE);
}

void os_await_network(uint32_t changes_seen, int64_t nanoseconds) {
  struct timespec span = os_timespec(nanoseconds);
  muzz_syscall(SYS_futex, &os_network->changes, FUTEX_WAIT, changes_seen, &span);
}

struct endpoint *os_new_endpoint(bool wide, bool datagrams) {
  uint32_t index = 1;
  while (index <= os_network->end && os_network->endpoints[index].serial) index++;
  if (index == MAX_ENDPOINTS) os_limit("it had more than 16,000 sockets");
  if (index > os_network->end) os_network->end = index;
  struct endpoint *self = &os_network->endpoints[index];
  muzz_fill(self, 0, sizeof *self);
  self->serial = ++os_network->serials;
  self->wide = wide;
  self->datagrams = datagrams;
  self->local.host = os_wildcard(wide);
  os_default_options(self);
  os.touched |= OS_TOUCHED_SOCKETS;
  return self;
}

void os_free_endpoint(struct endpoint *self) {
  os_dequeue(&self->received, self->received.size);
  self->serial = 0;
}

static struct placeholder_name name_of(const struct endpoint *self) {
  return (struct placeholder_name){AF_UNIX, 0, os_network_name, self->serial};
}

long os_open_placeholder(struct endpoint *self, int flags) {
  long fd = os_opened(os_kernel(SYS_socket, AF_UNIX, SOCK_DGRAM | flags), OS_SOCKET,
                      self->datagrams ? OS_PACKETS : 0);
  if (fd < 0) return fd;
  struct placeholder_name name = name_of(self);
  muzz_syscall(SYS_bind, fd, &name, sizeof name);
  self->has_placeholder = true;
  os.descriptors[fd].channel = OS_NETWORK;
  os.descriptors[fd].endpoint = self - os_network->endpoints;
  return fd;
}

uint16_t os_identify_placeholder(int fd) {
  struct placeholder_name name = {0};
  socklen_t size = sizeof name;
  muzz_syscall(SYS_getsockname, fd, &name, &size);
  if (size != sizeof name || name.network != os_network_name) return 0;
  os.touched |= OS_TOUCHED_SOCKETS;
  EACH_ENDPOINT(each) {
    if (each->serial == name.serial) return each - os_network->endpoints;
  }
  return 0;
}

void os_socket_closing(int fd) {
  if (os_endpoint(fd)) os_endpoint(fd)->maybe_closed = true;
  os_drop_registrations(fd);
}

static long close_unreferenced(void) {
  long probe = -1;
  bool unseen_closes = has_children() || os_network->passed;
  EACH_ENDPOINT(each) {
    if (!each->has_placeholder || !(each->maybe_closed || unseen_closes)) continue;
    if (probe < 0) probe = muzz_syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
    struct placeholder_name name = name_of(each);
    each->maybe_closed = false;
    if (muzz_syscall(SYS_connect, probe, &name, sizeof name) != -ECONNREFUSED) continue;
    if (!each->datagrams) os_tcp_close(each);
    os_free_endpoint(each);
  }
  if (probe >= 0) muzz_syscall(SYS_close, probe);
  os_refresh_registrations();
  return 0;
}

void os_refresh_sockets(void) {
  if (os_network->given_away && !muzz_os_forked)
    muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0, "execve with a socket as standard input or output");
  LOCKED(close_unreferenced());
}

void os_give_sockets_away(void) {
  for (int fd = 0; fd < 3; fd++) os_network->given_away |= os_endpoint(fd) != NULL;
}

short os_endpoint_events(const struct endpoint *self) {
  short events = self->datagrams ? os_udp_events(self) : os_tcp_events(self);
  if (self->error) events |= POLLERR;
  if (self->shut == SHUT_BOTH) events |= POLLHUP;
  if (self->shut & SHUT_RECEIVING) events |= POLLIN | POLLRDHUP;
  if (self->state == STATE_LISTENING) events = os_tcp_events(self);
  return events | (events & POLLIN ? POLLRDNORM : 0) | (events & POLLOUT ? POLLWRNORM : 0);
}
