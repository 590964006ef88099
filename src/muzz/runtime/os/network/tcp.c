/* TCP. A segment takes no time, so each call changes both ends of a connection at once. */
#include "inet.h"

/* Linux lets the send buffer of a connection over loopback grow to this. */
enum { GROWN_SEND_BUFFER = 2626560 };

/* The state in which a connection's end leaves a socket. */
static void become_unconnected(struct endpoint *self) {
  if (self->peer) self->peer->peer = NULL;
  if (self->state == STATE_CONNECTING) self->listener = NULL;
  self->peer = NULL;
  self->state = STATE_UNCONNECTED;
  self->holds_port &= self->keeps_port;
  os_note_edge(self, EDGE_STATE);
}

static void end_connection(struct endpoint *self) {
  become_unconnected(self);
  self->shut = SHUT_BOTH;
}

static void receive_reset(struct endpoint *self) {
  if (!self) return;
  self->error = self->state == STATE_CONNECTING ? ECONNREFUSED : self->got_fin ? EPIPE : ECONNRESET;
  end_connection(self);
}

static void send_fin(struct endpoint *self) {
  struct endpoint *peer = self->peer;
  if (self->state != STATE_CONNECTED || self->sent_fin) return;
  self->sent_fin = true;
  if (peer) {
    peer->got_fin = true;
    peer->shut |= SHUT_RECEIVING;
    os_note_edge(peer, EDGE_STATE);
    if (peer->sent_fin) end_connection(peer);
  }
  if (self->got_fin) end_connection(self);
}

/* The socket that has waited longest at `listener`: to be accepted, or else for room. */
static struct endpoint *first_waiting(const struct endpoint *listener, bool for_room,
                                      uint32_t *count) {
  struct endpoint *first = NULL;
  EACH_ENDPOINT(each) {
    if (each->listener != listener || (each->state == STATE_CONNECTING) != for_room) continue;
    if (count) ++*count;
    if (!first || each->serial < first->serial) first = each;
  }
  return first;
}

static void establish(struct endpoint *self, struct endpoint *peer) {
  self->state = STATE_CONNECTED;
  self->peer = peer;
  os_note_edge(self, EDGE_STATE);
}

/* A client whose first segment found the queue full would send it again a second later. Here it
 * gets in as soon as there is room. */
static void admit_clients(struct endpoint *listener) {
  uint32_t queued = 0;
  first_waiting(listener, false, &queued);
  for (struct endpoint *client;
       queued++ <= listener->backlog && (client = first_waiting(listener, true, NULL));) {
    struct endpoint *served = os_new_endpoint(listener->wide, false);
    served->options = listener->options;
    served->local = client->remote;
    served->remote = client->local;
    served->holds_port = true;
    served->keeps_host = listener->keeps_host;
    served->listener = listener;
    served->outlook = TOLD_CONNECTED;
    client->listener = NULL;
    establish(client, served);
    establish(served, client);
    os_note_edge(listener, EDGE_DATA);
  }
}

long os_tcp_listen(struct endpoint *self, unsigned backlog) {
  if (self->outlook != TOLD_NOTHING) return -EINVAL;
  if (self->state != STATE_LISTENING) {
    long error = os_take_port(self, self->holds_port ? self->local.port : 0);
    if (error) return error;
  }
  self->state = STATE_LISTENING;
  self->backlog = OS_MIN(backlog, SOMAXCONN);
  admit_clients(self);
  return 0;
}

long os_tcp_accept(struct endpoint *self, int flags) {
  if (self->state != STATE_LISTENING) return -EINVAL;
  struct endpoint *served = first_waiting(self, false, NULL);
  long fd = served ? os_open_placeholder(served, flags) : -EAGAIN;
  if (fd < 0) return fd;
  served->listener = NULL;
  admit_clients(self);
  return fd;
}

static void stop_listening(struct endpoint *self) {
  EACH_ENDPOINT(each) {
    if (each->listener != self) continue;
    bool queued = each->state != STATE_CONNECTING;
    receive_reset(queued ? each->peer : each);
    if (queued) os_free_endpoint(each);
  }
}

long os_tcp_disconnect(struct endpoint *self) {
  if (self->state == STATE_LISTENING) stop_listening(self);
  if (self->state >= STATE_CONNECTING) self->error = ECONNRESET;
  if (self->peer != self) receive_reset(self->peer);
  become_unconnected(self);
  os_dequeue(&self->received, self->received.size);
  if (!self->keeps_host) self->local.host = os_wildcard(self->wide);
  self->shut = self->sent_fin = self->got_fin = 0;
  self->outlook = TOLD_NOTHING;
  return 0;
}

long os_tcp_finish_connect(struct endpoint *self) {
  if (self->state == STATE_CONNECTING) return -EALREADY;
  if (self->state == STATE_CONNECTED) return self->outlook = TOLD_CONNECTED, 0;
  long error = os_take_error(self) ?: -ECONNABORTED;
  os_tcp_disconnect(self);
  return error;
}

long os_tcp_connect(struct endpoint *self, const void *given, socklen_t size) {
  if (self->outlook == TOLD_IN_PROGRESS) return os_tcp_finish_connect(self);
  if (self->outlook == TOLD_CONNECTED || self->state != STATE_UNCONNECTED) return -EISCONN;
  struct in6_addr host;
  long error = os_route(self, given, size, &self->remote, &host);
  if (error) return error;
  self->local.host = host;
  if (!self->holds_port) os_take_port(self, 0);
  self->error = 0;
  self->state = STATE_CONNECTING;
  self->outlook = TOLD_IN_PROGRESS;
  if (os_same_address(&self->local, &self->remote))
    establish(self, self);
  else if ((self->listener = os_find_receiver(false, &self->local, &self->remote)))
    admit_clients(self->listener);
  else
    receive_reset(self);
  return -EINPROGRESS;
}

static int64_t send_buffer(const struct endpoint *self) {
  return self->options.send_buffer_set ? self->options.values[OPTION_SEND_BUFFER]
                                       : GROWN_SEND_BUFFER;
}

/* What is sent fills the peer's receive buffer, and then our send buffer. */
static int64_t room(const struct endpoint *self) {
  const struct endpoint *peer = self->peer;
  return send_buffer(self) +
         (peer ? (int64_t)peer->options.values[OPTION_RECEIVE_BUFFER] - peer->received.size : 0);
}

/* As in Linux, a sender is woken only once a third of its buffer is free. */
static bool is_writable(const struct endpoint *self) { return 3 * room(self) >= send_buffer(self); }

long os_tcp_send(struct endpoint *self, const struct msghdr *message, int flags) {
  struct endpoint *peer = self->peer;
  if (self->error) return flags & OS_MSG_CONTINUED ? -EPIPE : os_take_error(self);
  if (self->state == STATE_CONNECTING) return -EAGAIN;
  if (self->state != STATE_CONNECTED || self->shut & SHUT_SENDING) return -EPIPE;
  int64_t wanted = os_total_size(message->msg_iov, message->msg_iovlen);
  int64_t size = OS_MIN(wanted, room(self));
  if (size <= 0) return wanted ? -EAGAIN : 0;
  /* The sender learns only from the answer that nobody will read this. */
  if (!peer || (peer->sent_fin && peer->shut & SHUT_RECEIVING)) {
    receive_reset(self);
    receive_reset(peer);
    return size;
  }
  os_enqueue(&peer->received, message->msg_iov, size);
  if (peer->received.size >= (uint32_t)peer->options.values[OPTION_LOW_WATER])
    os_note_edge(peer, EDGE_DATA);
  return size;
}

long os_tcp_receive(struct endpoint *self, struct msghdr *message, int flags) {
  message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
  if (self->state == STATE_LISTENING) return -ENOTCONN;
  if (flags & MSG_OOB) return -EINVAL;
  if (!self->received.size) {
    if (self->got_fin || (self->error && flags & OS_MSG_CONTINUED)) return 0;
    if (self->error || self->shut & SHUT_RECEIVING) return os_take_error(self);
    return self->state == STATE_UNCONNECTED ? -ENOTCONN : -EAGAIN;
  }
  size_t size = OS_MIN(self->received.size, os_total_size(message->msg_iov, message->msg_iovlen));
  if (!(flags & MSG_TRUNC)) os_peek(&self->received, 0, message->msg_iov, size);
  if (flags & MSG_PEEK) return size;
  bool was_full = self->peer && !is_writable(self->peer);
  os_dequeue(&self->received, size);
  if (was_full && is_writable(self->peer)) os_note_edge(self->peer, EDGE_SPACE);
  return size;
}

long os_tcp_shut_down(struct endpoint *self, enum shut how) {
  if (self->outlook == TOLD_IN_PROGRESS && self->state == STATE_CONNECTED)
    self->outlook = TOLD_CONNECTED;
  os_note_edge(self, EDGE_STATE);
  if (self->state == STATE_LISTENING && !(how & SHUT_RECEIVING)) return 0;
  if (self->state == STATE_LISTENING || self->state == STATE_CONNECTING)
    return os_tcp_disconnect(self);
  self->shut |= how;
  if (self->state == STATE_UNCONNECTED) return -ENOTCONN;
  if (how & SHUT_SENDING) send_fin(self);
  return 0;
}

void os_tcp_close(struct endpoint *self) {
  bool aborts = self->options.linger.l_onoff && !self->options.linger.l_linger;
  if (self->state != STATE_CONNECTED || self->received.size || aborts)
    os_tcp_disconnect(self);
  else
    send_fin(self);
  become_unconnected(self);
}

short os_tcp_events(const struct endpoint *self) {
  if (self->state == STATE_LISTENING) return first_waiting(self, false, NULL) ? POLLIN : 0;
  if (self->state == STATE_CONNECTING) return 0;
  return (self->state == STATE_UNCONNECTED ? POLLHUP : 0) |
         (self->received.size >= (uint32_t)self->options.values[OPTION_LOW_WATER] ? POLLIN : 0) |
         (self->shut & SHUT_SENDING || is_writable(self) ? POLLOUT : 0);
}
