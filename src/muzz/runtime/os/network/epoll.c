/* TCP and UDP sockets as members of the kernel's epoll.
 *
 * A placeholder is always writable. So while the model says that its socket is ready, we ask the
 * kernel to watch it for writing, and otherwise for nothing. Asking again makes an edge. The kernel
 * then does the rest: one-shot events, fairness, and epolls within epolls. */
#include "inet.h"

#include <sys/epoll.h>

/* The upper half of an event's data, when the lower half is an index into `registrations`. No
 * pointer looks like this. */
#define MARK 0xa55a7a7aUL
enum { MAX_REGISTRATIONS = 1 << 16 };
enum { MODES = EPOLLET | EPOLLONESHOT };

static struct registration {
  struct endpoint *socket; /* null in a free entry */
  struct epoll_event wanted;
  uint32_t edges_seen;
  int epoll, fd;
  bool armed; /* the kernel is watching for writing */
  bool spent; /* it is one-shot, and has been reported */
} *registrations;
static uint32_t registration_end;

#define EACH_REGISTRATION(name)                                                                    \
  for (struct registration * (name) = registrations; (name) < registrations + registration_end;    \
       (name)++)                                                                                   \
    if ((name)->socket)

static uint32_t ready_events(const struct registration *entry) {
  return (uint16_t)os_endpoint_events(entry->socket) & (entry->wanted.events | EPOLLERR | EPOLLHUP);
}

static uint32_t edges_of_interest(const struct registration *entry) {
  const uint32_t *edges = entry->socket->edges, wanted = entry->wanted.events;
  return edges[EDGE_STATE] + (wanted & (EPOLLIN | EPOLLRDNORM | EPOLLPRI) ? edges[EDGE_DATA] : 0) +
         (wanted & (EPOLLOUT | EPOLLWRNORM) ? edges[EDGE_SPACE] : 0);
}

static long tell_kernel(struct registration *entry, int operation) {
  entry->armed = ready_events(entry);
  entry->edges_seen = edges_of_interest(entry);
  struct epoll_event event = {(entry->armed ? EPOLLOUT : 0) | (entry->wanted.events & MODES),
                              {.u64 = MARK << 32 | (entry - registrations)}};
  return muzz_syscall(SYS_epoll_ctl, entry->epoll, operation, entry->fd, &event);
}

void os_refresh_registrations(void) {
  EACH_REGISTRATION(entry) {
    bool ready = ready_events(entry), edge = entry->edges_seen != edges_of_interest(entry);
    if (!entry->spent && (ready != entry->armed || (ready && edge)))
      tell_kernel(entry, EPOLL_CTL_MOD);
  }
}

static struct registration *find(int epoll, int fd) {
  EACH_REGISTRATION(entry) {
    if (entry->fd == fd && os_channel(entry->epoll) == os_channel(epoll)) return entry;
  }
  return NULL;
}

static struct registration *free_entry(void) {
  if (!registrations) registrations = muzz_allocate(MAX_REGISTRATIONS * sizeof *registrations);
  struct registration *entry = registrations;
  while (entry->socket) entry++;
  if (entry == registrations + MAX_REGISTRATIONS - 1)
    os_limit("it added sockets to epolls more than 65,000 times at once");
  if (entry == registrations + registration_end) registration_end++;
  return entry;
}

static long change(struct call *call) {
  int epoll = call->a[0], operation = call->a[1], fd = call->a[2];
  struct registration *entry = os_descriptor(epoll)->kind == OS_EPOLL ? find(epoll, fd) : NULL;
  bool adds = operation == EPOLL_CTL_ADD && !entry;
  if (!call->a[3] || !(adds || (operation == EPOLL_CTL_MOD && entry))) {
    long result = os_pass(call);
    if (!result && entry) entry->socket = NULL;
    return result;
  }
  if (adds) entry = free_entry();
  *entry = (struct registration){os_endpoint(fd), *(struct epoll_event *)call->a[3], 0, epoll, fd};
  long result = tell_kernel(entry, operation);
  if (result) entry->socket = NULL;
  return result;
}

long os_register_socket(struct call *call) { return LOCKED(change(call)); }

static int duplicate_of(int epoll) {
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++)
    if ((int)fd != epoll && os.descriptors[fd].kind == OS_EPOLL &&
        os_channel(fd) == os_channel(epoll))
      return fd;
  return -1;
}

/* A child that closes the descriptors that it inherited must leave its parent's epoll alone. */
void os_drop_registrations(int fd) {
  EACH_REGISTRATION(entry) {
    if (entry->fd == fd && !muzz_os_forked)
      muzz_syscall(SYS_epoll_ctl, entry->epoll, EPOLL_CTL_DEL, fd);
    if (entry->epoll == fd) entry->epoll = duplicate_of(fd);
    if (entry->fd == fd || entry->epoll < 0) entry->socket = NULL;
  }
}

void os_translate_events(struct epoll_event *events, long count) {
  for (struct epoll_event *event = events; event < events + count; event++) {
    uint64_t index = event->data.u64 - (MARK << 32);
    if (index >= registration_end || !registrations[index].socket) continue;
    struct registration *entry = &registrations[index];
    entry->spent = entry->wanted.events & EPOLLONESHOT;
    *event = (struct epoll_event){ready_events(entry), entry->wanted.data};
  }
}
