/* The run's private network, as the rest of this layer sees it. */
#pragma once
#include "os/layer.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Our own flag for the second and later parts of one blocking transfer. An error that ends such a
 * part is kept for the next call, because this one returns the bytes that it has moved. */
#define OS_MSG_CONTINUED 0x1000000

struct epoll_event;

struct unix_address {
  struct sockaddr_un local;
  char end; /* a path may fill the whole of its field */
  socklen_t size;
};

#pragma GCC visibility push(hidden)

/* sockets.c. These never wait: they return -EAGAIN. */
long os_send(int fd, const struct msghdr *message, int flags);
long os_receive(int fd, struct msghdr *message, int flags);
/* SO_RCVTIMEO or SO_SNDTIMEO, for a wait for these poll events. */
struct timeval os_socket_timeout(int fd, short events);
/* For TCP and UDP sockets only. */
short os_socket_events(int fd);
long os_control_socket(struct call *call);

/* unix.c */
/* The name that the kernel knows for an address that the target gave. */
long os_to_alias(const struct sockaddr *given, socklen_t size, struct unix_address *real,
                 bool binding);
/* The other way, into the target's buffer, if it gave one. */
void os_from_alias(const struct unix_address *real, void *buffer, socklen_t *size);
long os_unix_send(int fd, const struct msghdr *message, int flags);
long os_unix_receive(int fd, struct msghdr *message, int flags);

/* endpoints.c */
/* A random number in every name that we give the kernel, to keep each server's names apart. */
extern uint64_t os_network_name;
void os_start_network(void);
/* Call this when no socket is open. */
void os_clear_network(void);
/* `fd`, of any kind, is about to be closed. */
void os_socket_closing(int fd);
/* Catches up with sockets that were closed, and tells epoll what has changed. */
void os_refresh_sockets(void);
/* This child process is about to become a program that we do not trap. */
void os_give_sockets_away(void);
uint32_t os_network_changes(void);
/* In a child process: sleeps until that count differs from `changes_seen`, for at most so long. */
void os_await_network(uint32_t changes_seen, int64_t nanoseconds);

/* epoll.c */
long os_register_socket(struct call *call);
/* Puts the model's events in place of those that the kernel has reported for placeholders. */
void os_translate_events(struct epoll_event *events, long count);

/* Copies out an address or an option, cut short to the room that the target has for it. */
static inline void os_hand_back(const void *value, socklen_t length, void *buffer,
                                socklen_t *size) {
  muzz_copy(buffer, value, OS_MIN(length, *size));
  *size = length;
}

#pragma GCC visibility pop
