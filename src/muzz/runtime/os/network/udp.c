/* UDP. A socket's queue holds each datagram behind a header. */
#include "inet.h"

/* The largest IP packet, less the headers that count towards it. */
enum { LARGEST_NARROW = 65535 - 20 - 8, LARGEST_WIDE = 65535 - 8 };
/* Linux also counts its own records against the receive buffer. Those are larger than this in every
 * version, so we never drop a datagram that it would have kept. */
enum { OVERHEAD = 512 };
enum { LOOPBACK_INTERFACE = 1 };

struct header {
  struct ip_address from, to;
  uint32_t size;
};

static struct header first_header(const struct endpoint *self) {
  struct header header = {0};
  if (self->packets)
    os_peek(&self->received, 0, &(struct iovec){&header, sizeof header}, sizeof header);
  return header;
}

uint32_t os_udp_next_size(const struct endpoint *self) { return first_header(self).size; }

static bool is_broadcast(const struct in6_addr *host) {
  return IN6_IS_ADDR_V4MAPPED(host) && !~host->s6_addr32[3];
}

static long route(struct endpoint *self, const void *given, socklen_t size, struct header *header) {
  if (!self->holds_port) os_take_port(self, 0);
  header->from.port = self->local.port;
  long error = os_route(self, given, size, &header->to, &header->from.host);
  if (error) return error;
  return is_broadcast(&header->to.host) && !self->options.values[OPTION_BROADCAST] ? -EACCES : 0;
}

long os_udp_connect(struct endpoint *self, const void *given, socklen_t size) {
  struct header header;
  long error = route(self, given, size, &header);
  bool narrow = ((const struct sockaddr *)given)->sa_family == AF_INET;
  if (error) return narrow && self->options.values[OPTION_V6_ONLY] ? -EAFNOSUPPORT : error;
  if (os_is_wildcard(&self->local.host)) self->local.host = header.from.host;
  self->remote = header.to;
  self->state = STATE_CONNECTED;
  return 0;
}

long os_udp_disconnect(struct endpoint *self) {
  self->state = STATE_UNCONNECTED;
  if (!self->keeps_host) self->local.host = os_wildcard(self->wide);
  if (!self->keeps_port) self->holds_port = self->local.port = 0;
  return 0;
}

static void deliver(struct endpoint *receiver, struct header *header, const struct iovec *pieces) {
  uint32_t used = receiver->received.size + receiver->packets * OVERHEAD;
  if (used > (uint32_t)receiver->options.values[OPTION_RECEIVE_BUFFER]) return;
  os_enqueue(&receiver->received, &(struct iovec){header, sizeof *header}, sizeof *header);
  os_enqueue(&receiver->received, pieces, header->size);
  receiver->packets++;
  os_note_edge(receiver, EDGE_DATA);
}

/* The answer "port unreachable" is heard only by a socket that is connected there, or has asked. */
static void refuse(const struct header *header) {
  struct endpoint *sender = os_find_receiver(true, &header->to, &header->from);
  int option = IN6_IS_ADDR_V4MAPPED(&header->to.host) ? OPTION_ERRORS : OPTION_ERRORS_V6;
  if (!sender || (sender->state != STATE_CONNECTED && !sender->options.values[option])) return;
  sender->error = ECONNREFUSED;
  os_note_edge(sender, EDGE_STATE);
}

long os_udp_send(struct endpoint *self, const struct msghdr *message, int flags) {
  struct header header = {self->local, self->remote};
  size_t size = os_total_size(message->msg_iov, message->msg_iovlen);
  if (!self->holds_port) os_take_port(self, 0);
  if (flags & MSG_OOB) return -EOPNOTSUPP;
  if (message->msg_name) {
    long error = route(self, message->msg_name, message->msg_namelen, &header);
    if (error != -EAFNOSUPPORT && !header.to.port) return -EINVAL;
    if (error) return error;
  } else if (self->state != STATE_CONNECTED) {
    return -EDESTADDRREQ;
  }
  if (size > (IN6_IS_ADDR_V4MAPPED(&header.to.host) ? LARGEST_NARROW : LARGEST_WIDE))
    return -EMSGSIZE;
  if (self->error || self->shut & SHUT_SENDING) return os_take_error(self) ?: -EPIPE;
  header.size = size;
  os_note_edge(self, EDGE_SPACE);
  if (!os_is_group(&header.to.host)) {
    struct endpoint *receiver = os_find_receiver(true, &header.from, &header.to);
    if (receiver)
      deliver(receiver, &header, message->msg_iov);
    else
      refuse(&header);
  } else if (is_broadcast(&header.to.host) || os_network->groups_joined) {
    EACH_ENDPOINT(each) {
      if (each->datagrams && os_match(each, &header.from, &header.to))
        deliver(each, &header, message->msg_iov);
    }
  }
  return size;
}

static void add_control(struct msghdr *message, size_t room, int level, int type, const void *data,
                        size_t size) {
  struct cmsghdr *part = (struct cmsghdr *)((char *)message->msg_control + message->msg_controllen);
  if (!message->msg_control || message->msg_controllen + CMSG_LEN(size) > room) {
    message->msg_flags |= MSG_CTRUNC;
    return;
  }
  *part = (struct cmsghdr){CMSG_LEN(size), level, type};
  muzz_copy(CMSG_DATA(part), data, size);
  message->msg_controllen = OS_MIN(room, message->msg_controllen + CMSG_SPACE(size));
}

static void tell_destination(const struct endpoint *self, struct msghdr *message,
                             const struct in6_addr *host) {
  struct in_pktinfo narrow = {LOOPBACK_INTERFACE, {host->s6_addr32[3]}, {host->s6_addr32[3]}};
  struct in6_pktinfo wide = {*host, LOOPBACK_INTERFACE};
  size_t room = message->msg_controllen;
  message->msg_controllen = 0;
  if (self->options.values[OPTION_PACKET_INFO_V6])
    add_control(message, room, IPPROTO_IPV6, IPV6_PKTINFO, &wide, sizeof wide);
  if (self->options.values[OPTION_PACKET_INFO] && IN6_IS_ADDR_V4MAPPED(host))
    add_control(message, room, IPPROTO_IP, IP_PKTINFO, &narrow, sizeof narrow);
}

long os_udp_receive(struct endpoint *self, struct msghdr *message, int flags) {
  if (self->error || !self->packets) return os_take_error(self) ?: -EAGAIN;
  struct header header = first_header(self);
  size_t size = OS_MIN(header.size, os_total_size(message->msg_iov, message->msg_iovlen));
  os_peek(&self->received, sizeof header, message->msg_iov, size);
  os_give_address(self, &header.from, message->msg_name, &message->msg_namelen);
  message->msg_flags = size < header.size ? MSG_TRUNC : 0;
  tell_destination(self, message, &header.to.host);
  if (!(flags & MSG_PEEK)) {
    os_dequeue(&self->received, sizeof header + header.size);
    self->packets--;
  }
  return flags & MSG_TRUNC ? header.size : size;
}

long os_udp_shut_down(struct endpoint *self, enum shut how) {
  self->shut |= how;
  os_note_edge(self, EDGE_STATE);
  return self->state == STATE_CONNECTED ? 0 : -ENOTCONN;
}

short os_udp_events(const struct endpoint *self) {
  return POLLOUT | POLLWRBAND | (self->packets ? POLLIN : 0);
}
