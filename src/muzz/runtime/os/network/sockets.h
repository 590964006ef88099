/* Between sockets.c and addresses.c. */
#pragma once
#include "os/layer.h"

#include <sys/socket.h>
#include <sys/un.h>

#define OS_IP (OS_INET | OS_INET6)

struct address {
  struct sockaddr_un local;
  char end; /* a path may fill the whole of its field */
  socklen_t size;
};

#pragma GCC visibility push(hidden)

/* The name that the kernel knows for an address that the target gave for socket `fd`. */
long os_to_alias(int fd, const struct sockaddr *given, socklen_t size, struct address *real,
                 bool binding);
/* The other way, into the target's buffer, if it gave one. */
void os_from_alias(int fd, const struct address *real, void *buffer, socklen_t *size);
/* The name of the next port to hand out. */
void os_next_port(struct address *real);

#pragma GCC visibility pop
