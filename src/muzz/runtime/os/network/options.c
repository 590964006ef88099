/* The options of TCP and UDP sockets. */
#include "inet.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* The defaults of a Linux that nobody has tuned. A buffer gets twice the size that is asked for. */
enum { TCP_SEND_BUFFER = 16384, TCP_RECEIVE_BUFFER = 131072, CORE_BUFFER = 212992 };
enum { SMALLEST_SEND_BUFFER = 4608, SMALLEST_RECEIVE_BUFFER = 2304 };

/* The options whose value is a number. One with no `most` is a flag. */
static const struct known {
  int level, name;
  int initial, least, most;
} known[] = {
    [OPTION_REUSE_ADDRESS] = {SOL_SOCKET, SO_REUSEADDR},
    [OPTION_REUSE_PORT] = {SOL_SOCKET, SO_REUSEPORT},
    [OPTION_BROADCAST] = {SOL_SOCKET, SO_BROADCAST},
    [OPTION_SEND_BUFFER] = {SOL_SOCKET, SO_SNDBUF, CORE_BUFFER, INT_MIN, INT_MAX},
    [OPTION_RECEIVE_BUFFER] = {SOL_SOCKET, SO_RCVBUF, CORE_BUFFER, INT_MIN, INT_MAX},
    [OPTION_LOW_WATER] = {SOL_SOCKET, SO_RCVLOWAT, 1, INT_MIN, INT_MAX},
    [OPTION_V6_ONLY] = {IPPROTO_IPV6, IPV6_V6ONLY},
    [OPTION_PACKET_INFO] = {IPPROTO_IP, IP_PKTINFO},
    [OPTION_PACKET_INFO_V6] = {IPPROTO_IPV6, IPV6_RECVPKTINFO},
    [OPTION_ERRORS] = {IPPROTO_IP, IP_RECVERR},
    [OPTION_ERRORS_V6] = {IPPROTO_IPV6, IPV6_RECVERR},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_OOBINLINE},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_QUICKACK, 1},
    {IPPROTO_TCP, TCP_KEEPIDLE, 7200, 1, 32767},
    {IPPROTO_TCP, TCP_KEEPINTVL, 75, 1, 32767},
    {IPPROTO_TCP, TCP_KEEPCNT, 9, 1, 127},
    {IPPROTO_TCP, TCP_SYNCNT, 6, 1, 127},
    {IPPROTO_TCP, TCP_MAXSEG, 536, 0, 32767},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, 0, 0, INT_MAX},
    {IPPROTO_TCP, TCP_FASTOPEN, 0, 0, INT_MAX},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0, INT_MIN, INT_MAX},
    {IPPROTO_IP, IP_TOS, 0, INT_MIN, INT_MAX},
    {IPPROTO_IP, IP_TTL, 64, 1, 255},
    {IPPROTO_IP, IP_MULTICAST_TTL, 1, 0, 255},
    {IPPROTO_IP, IP_MULTICAST_LOOP, 1},
    {IPPROTO_IP, IP_MTU_DISCOVER, 1, 0, 5},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS, 64, -1, 255},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 1, -1, 255},
    {IPPROTO_IPV6, IPV6_TCLASS, 0, -1, 255},
};
_Static_assert(MUZZ_COUNT(known) <= OPTION_ROOM, "each option has a place for its value");

void os_default_options(struct endpoint *self) {
  int *values = self->options.values;
  for (size_t i = 0; i < MUZZ_COUNT(known); i++) values[i] = known[i].initial;
  if (self->datagrams) return;
  values[OPTION_SEND_BUFFER] = TCP_SEND_BUFFER;
  values[OPTION_RECEIVE_BUFFER] = TCP_RECEIVE_BUFFER;
}

static int find(int level, int name) {
  for (size_t i = 0; i < MUZZ_COUNT(known); i++)
    if (known[i].level == level && known[i].name == name) return i;
  return -1;
}

static bool has_level(const struct endpoint *self, int level) {
  return level == SOL_SOCKET || level == IPPROTO_IP || (level == IPPROTO_IPV6 && self->wide) ||
         level == (self->datagrams ? IPPROTO_UDP : IPPROTO_TCP);
}

static int buffer_size(int wanted, int smallest) {
  int size = 2 * OS_MIN((unsigned)wanted, CORE_BUFFER);
  return size < smallest ? smallest : size;
}

static long set_number(struct endpoint *self, int option, int value) {
  const struct known *facts = &known[option];
  if (!facts->most)
    value = value != 0;
  else if (value < facts->least || value > facts->most)
    return -EINVAL;
  if (option == OPTION_V6_ONLY && self->holds_port) return -EINVAL;
  if (option == OPTION_LOW_WATER) value = value < 0 ? INT_MAX : value ?: 1;
  if (option == OPTION_RECEIVE_BUFFER) value = buffer_size(value, SMALLEST_RECEIVE_BUFFER);
  if (option == OPTION_SEND_BUFFER) value = buffer_size(value, SMALLEST_SEND_BUFFER);
  self->options.send_buffer_set |= option == OPTION_SEND_BUFFER;
  short events = os_endpoint_events(self);
  self->options.values[option] = value;
  if (os_endpoint_events(self) != events) os_note_edge(self, EDGE_STATE);
  return 0;
}

/* Where the value is kept, for the options of SOL_SOCKET that are a struct. */
static struct iovec struct_option(struct options *options, int level, int name) {
  if (level == SOL_SOCKET && name == SO_LINGER)
    return (struct iovec){&options->linger, sizeof options->linger};
  if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO))
    return (struct iovec){name == SO_RCVTIMEO ? &options->receive_timeout : &options->send_timeout,
                          sizeof(struct timeval)};
  return (struct iovec){0};
}

long os_set_option(struct endpoint *self, struct call *call) {
  int level = call->a[1], name = call->a[2], option = find(level, name);
  const void *value = (void *)call->a[3];
  socklen_t size = call->a[4];
  if (!has_level(self, level)) return -ENOPROTOOPT;
  if (option >= 0 && size >= sizeof(int)) return set_number(self, option, *(const int *)value);
  if (option >= 0)
    return size && level == IPPROTO_IP ? set_number(self, option, *(const uint8_t *)value)
                                       : -EINVAL;
  if (level == SOL_SOCKET) {
    /* The placeholder checks the value, and keeps those that mean nothing to the model. */
    long result = os_pass(call);
    struct iovec kept = struct_option(&self->options, level, name);
    if (!result) muzz_copy(kept.iov_base, value, kept.iov_len);
    return result == -EOPNOTSUPP ? 0 : result;
  }
  if (level == IPPROTO_UDP) return -ENOPROTOOPT; /* each would change where datagrams end */
  os_network->groups_joined +=
      name == MCAST_JOIN_GROUP || name == MCAST_JOIN_SOURCE_GROUP ||
      (level == IPPROTO_IPV6 && name == IPV6_JOIN_GROUP) ||
      (level == IPPROTO_IP && (name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP));
  return 0;
}

static long give(struct call *call, const void *value, socklen_t length) {
  socklen_t *size = (socklen_t *)call->a[4];
  os_hand_back(value, OS_MIN(length, *size), (void *)call->a[3], size);
  return 0;
}

static long give_number(struct call *call, int value) { return give(call, &value, sizeof value); }

static uint8_t state_for_tcp_info(const struct endpoint *self) {
  static const uint8_t states[] = {TCP_CLOSE, TCP_LISTEN, TCP_SYN_SENT, TCP_ESTABLISHED};
  if (self->state != STATE_CONNECTED) return states[self->state];
  return self->got_fin ? TCP_CLOSE_WAIT : self->sent_fin ? TCP_FIN_WAIT2 : TCP_ESTABLISHED;
}

long os_get_option(struct endpoint *self, struct call *call) {
  int level = call->a[1], name = call->a[2], option = find(level, name);
  if (!has_level(self, level)) return self->wide ? -ENOPROTOOPT : -EOPNOTSUPP;
  if (option >= 0) return give_number(call, self->options.values[option]);
  struct iovec kept = struct_option(&self->options, level, name);
  if (kept.iov_base) return give(call, kept.iov_base, kept.iov_len);
  if (level == IPPROTO_TCP && name == TCP_CONGESTION) return give(call, (char[16]){"cubic"}, 16);
  if (level == IPPROTO_TCP && name == TCP_INFO)
    return give(call, &(struct tcp_info){state_for_tcp_info(self)}, sizeof(struct tcp_info));
  if (level != SOL_SOCKET) return give_number(call, 0);
  switch (name) {
  case SO_ERROR:
    return give_number(call, -os_take_error(self));
  case SO_TYPE:
    return give_number(call, self->datagrams ? SOCK_DGRAM : SOCK_STREAM);
  case SO_PROTOCOL:
    return give_number(call, self->datagrams ? IPPROTO_UDP : IPPROTO_TCP);
  case SO_DOMAIN:
    return give_number(call, self->wide ? AF_INET6 : AF_INET);
  case SO_ACCEPTCONN:
    return give_number(call, self->state == STATE_LISTENING);
  default:
    return os_pass(call);
  }
}
