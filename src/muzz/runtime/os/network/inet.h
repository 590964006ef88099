/* TCP and UDP over a loopback device, modelled in memory.
 *
 * Real sockets would make runs depend on the kernel's timers, on its choice of ports and on other
 * programs. In the model, data arrives at once and nothing outside the run exists. Its states and
 * errors follow Linux's net/ipv4, and tests/differential compares the two.
 *
 * The model lies in memory that child processes share. Each socket also has a placeholder: a real
 * Unix socket that carries no data, but gives it a descriptor, blocking flags and a lifetime. */
#pragma once
#include "network.h"

#include <netinet/in.h>

/* An IPv4 host is held in its IPv6 form, ::ffff:a.b.c.d. */
struct ip_address {
  struct in6_addr host;
  uint16_t port; /* in network order */
};

struct queue {
  struct chunk *first, *last;
  uint32_t start, end; /* offsets into those two */
  uint32_t size;
};

enum socket_state { STATE_UNCONNECTED, STATE_LISTENING, STATE_CONNECTING, STATE_CONNECTED };
/* What connect last told the program, which can lag behind the state. */
enum tcp_outlook { TOLD_NOTHING, TOLD_IN_PROGRESS, TOLD_CONNECTED };
enum shut { SHUT_RECEIVING = 1, SHUT_SENDING = 2, SHUT_BOTH = 3 };
/* The reasons for which the kernel wakes a socket's waiters, and so for an edge in epoll. */
enum edge { EDGE_DATA, EDGE_SPACE, EDGE_STATE, EDGES };

/* The options that the model acts on. options.c keeps more, only so that they can be read back. */
enum option {
  OPTION_REUSE_ADDRESS,
  OPTION_REUSE_PORT,
  OPTION_BROADCAST,
  OPTION_SEND_BUFFER,
  OPTION_RECEIVE_BUFFER,
  OPTION_LOW_WATER,
  OPTION_V6_ONLY,
  OPTION_PACKET_INFO,
  OPTION_PACKET_INFO_V6,
  OPTION_ERRORS,
  OPTION_ERRORS_V6,
  OPTION_ROOM = 32,
};

struct options {
  int values[OPTION_ROOM];
  bool send_buffer_set;
  struct linger linger;
  struct timeval receive_timeout, send_timeout;
};

struct endpoint {
  uint32_t serial; /* counts from 1 in order of creation; 0 in a free entry */
  bool wide;       /* AF_INET6 */
  bool datagrams;
  bool has_placeholder; /* false until a connection is accepted */
  bool maybe_closed;    /* one of its descriptors was closed, perhaps the last */
  bool holds_port;
  bool keeps_host, keeps_port; /* bind named them, so they outlast a connection */
  bool sent_fin, got_fin;
  uint8_t state, outlook, shut;
  int error; /* to be reported once */
  struct ip_address local, remote;
  struct endpoint *peer;     /* null once the other end is closed */
  struct endpoint *listener; /* in whose queue it waits to be accepted, or waits for room */
  uint32_t backlog;
  uint32_t packets; /* datagrams in `received` */
  uint32_t edges[EDGES];
  struct queue received;
  struct options options;
};

/* Each process can have 1,000 descriptors, and connections also wait in queues without one. */
enum { MAX_ENDPOINTS = 16384 };

struct network {
  uint32_t lock;
  uint32_t changes; /* counts edges; child processes wait on it as a futex */
  uint32_t end;     /* of the entries in use */
  uint32_t serials, ports_given, groups_joined;
  bool passed;     /* a socket was sent through a Unix socket */
  bool given_away; /* a program that we do not trap has one as its standard input or output */
  uint32_t chunks_used;
  struct chunk *free_chunks;
  struct endpoint endpoints[MAX_ENDPOINTS]; /* the first is never used */
};

#define EACH_ENDPOINT(name)                                                                        \
  for (struct endpoint * (name) = os_network->endpoints + 1;                                       \
       (name) <= os_network->endpoints + os_network->end; (name)++)                                \
    if ((name)->serial)

/* Whatever changes the model does so within this. */
#define LOCKED(expression)                                                                         \
  ({                                                                                               \
    uint32_t changes_ = os_lock_network();                                                         \
    long result_ = (expression);                                                                   \
    os_unlock_network(changes_);                                                                   \
    result_;                                                                                       \
  })

#pragma GCC visibility push(hidden)

/* endpoints.c */
extern struct network *os_network;
uint32_t os_lock_network(void);
void os_unlock_network(uint32_t changes_before);
struct endpoint *os_new_endpoint(bool wide, bool datagrams);
void os_free_endpoint(struct endpoint *self);
/* Returns the new descriptor. `flags` are SOCK_NONBLOCK and SOCK_CLOEXEC. */
long os_open_placeholder(struct endpoint *self, int flags);
/* For a descriptor that came through a Unix socket: its entry's index, or 0. */
uint16_t os_identify_placeholder(int fd);
short os_endpoint_events(const struct endpoint *self);

static inline struct endpoint *os_endpoint(long fd) {
  uint16_t index = os_descriptor(fd)->endpoint;
  return index ? &os_network->endpoints[index] : NULL;
}

static inline void os_note_edge(struct endpoint *self, enum edge edge) {
  self->edges[edge]++;
  os_network->changes++;
}

static inline long os_take_error(struct endpoint *self) {
  int error = self->error;
  self->error = 0;
  return -error;
}

/* queue.c */
#define OS_QUEUE_MEMORY (256UL << 20)
void os_enqueue(struct queue *queue, const struct iovec *pieces, size_t size);
/* Copies `size` bytes, from `skip` bytes into the queue on. */
void os_peek(const struct queue *queue, size_t skip, const struct iovec *pieces, size_t size);
void os_dequeue(struct queue *queue, size_t size);

/* ports.c */
bool os_is_wildcard(const struct in6_addr *host);
bool os_is_group(const struct in6_addr *host); /* multicast or broadcast */
bool os_same_address(const struct ip_address *one, const struct ip_address *other);
struct in6_addr os_wildcard(bool wide);
/* Reads the address that `self` is to connect or send to, and finds the host to send from. */
long os_route(const struct endpoint *self, const void *given, socklen_t size, struct ip_address *to,
              struct in6_addr *from);
void os_give_address(const struct endpoint *self, const struct ip_address *address, void *buffer,
                     socklen_t *size);
long os_bind_port(struct endpoint *self, const void *given, socklen_t size);
/* Takes `port`, or a free one if that is 0. */
long os_take_port(struct endpoint *self, uint16_t port);
/* How well a listener or a UDP socket matches what is sent to `to`: 0 if not at all. */
int os_match(const struct endpoint *self, const struct ip_address *from,
             const struct ip_address *to);
struct endpoint *os_find_receiver(bool datagrams, const struct ip_address *from,
                                  const struct ip_address *to);

/* tcp.c. Where a blocking call would wait, these return -EAGAIN; connect returns -EINPROGRESS. */
long os_tcp_listen(struct endpoint *self, unsigned backlog);
long os_tcp_connect(struct endpoint *self, const void *given, socklen_t size);
long os_tcp_finish_connect(struct endpoint *self);
long os_tcp_accept(struct endpoint *self, int flags);
long os_tcp_send(struct endpoint *self, const struct msghdr *message, int flags);
long os_tcp_receive(struct endpoint *self, struct msghdr *message, int flags);
long os_tcp_shut_down(struct endpoint *self, enum shut how);
long os_tcp_disconnect(struct endpoint *self);
void os_tcp_close(struct endpoint *self);
short os_tcp_events(const struct endpoint *self);

/* udp.c */
long os_udp_connect(struct endpoint *self, const void *given, socklen_t size);
long os_udp_disconnect(struct endpoint *self);
long os_udp_send(struct endpoint *self, const struct msghdr *message, int flags);
long os_udp_receive(struct endpoint *self, struct msghdr *message, int flags);
long os_udp_shut_down(struct endpoint *self, enum shut how);
uint32_t os_udp_next_size(const struct endpoint *self);
short os_udp_events(const struct endpoint *self);

/* options.c */
void os_default_options(struct endpoint *self);
long os_set_option(struct endpoint *self, struct call *call);
long os_get_option(struct endpoint *self, struct call *call);

/* epoll.c */
void os_refresh_registrations(void);
void os_drop_registrations(int fd);

#pragma GCC visibility pop
