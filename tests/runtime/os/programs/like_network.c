// TCP and UDP. Every case passes on the real kernel too. tests/differential has the fine points.
#include "cases.h"

#include <ifaddrs.h>
#include <netdb.h>

static struct sockaddr_in server;
static char big[1 << 20];

static int connect_to_server(void) {
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  assert(!connect(fd, (void *)&server, sizeof server));
  return fd;
}

static void turn_on(int fd, int level, int name) {
  assert(!setsockopt(fd, level, name, &(int){1}, sizeof(int)));
}

THREAD(echo) {
  char text[16];
  int fd = accept((long)argument, NULL, NULL);
  for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;) assert(write(fd, text, size) == size);
  assert(!close(fd));
  return NULL;
}

CASE(many_small_requests_fit_before_the_first_answer_is_read) {
  pthread_t thread = start(echo, (void *)(long)listen_on(&server));
  int fd = connect_to_server();
  for (int i = 0; i < 700; i++) assert(write(fd, "question", 8) == 8);
  assert(!shutdown(fd, SHUT_WR) && recv(fd, big, sizeof big, MSG_WAITALL) == 5600);
  join(thread);
}

CASE(a_megabyte_fits_before_the_connection_is_accepted) {
  int listener = listen_on(&server), fd = connect_to_server();
  for (size_t i = 0; i < sizeof big; i += 997) big[i] = i;
  assert(write(fd, big, sizeof big) == sizeof big && !close(fd));
  memset(big, 0, sizeof big);
  assert(recv(accept(listener, NULL, NULL), big, sizeof big, MSG_WAITALL) == sizeof big);
  for (size_t i = 0; i < sizeof big; i += 997) assert(big[i] == (char)i);
}

CASE(a_sender_waits_for_room_and_epoll_tells_it) {
  int listener = listen_on(&server), fd = connect_to_server(), epoll = epoll_create1(0);
  int peer = accept(listener, NULL, NULL);
  struct epoll_event event = {EPOLLOUT | EPOLLET};
  assert(!setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int)));
  long sent = 0;
  for (long size; (size = send(fd, big, sizeof big, MSG_DONTWAIT)) > 0;) sent += size;
  assert(errno == EAGAIN && sent < (long)sizeof big && !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
  assert(recv(peer, big, sent, MSG_WAITALL) == sent);
  assert(epoll_wait(epoll, &event, 1, -1) == 1 && event.events == EPOLLOUT);
}

THREAD(say_goodbye) {
  int fd = connect_to_server();
  assert(write(fd, "bye", 3) == 3 && !close(fd));
  return NULL;
}

CASE(an_orderly_close_is_no_hang_up) {
  int listener = listen_on(&server);
  join(start(say_goodbye, NULL));
  struct pollfd entry = {accept(listener, NULL, NULL), POLLRDHUP};
  assert(poll(&entry, 1, -1) == 1 && entry.revents == POLLRDHUP);
  assert(read(entry.fd, big, 9) == 3 && read(entry.fd, big, 9) == 0);
}

CASE(listeners_share_a_port) {
  struct pollfd listeners[2];
  server = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  for (int i = 0; i < 2; i++) {
    listeners[i] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN};
    turn_on(listeners[i].fd, SOL_SOCKET, SO_REUSEPORT);
    assert(!bind(listeners[i].fd, (void *)&server, sizeof server) && !listen(listeners[i].fd, 64));
    assert(!getsockname(listeners[i].fd, (void *)&server, &(socklen_t){sizeof server}));
  }
  for (int i = 0; i < 40; i++) connect_to_server();
  assert(poll(listeners, 2, 0) == 2);
}

THREAD(receive_until_shut_down) {
  assert(recv((long)argument, big, 9, 0) == 0);
  return NULL;
}

CASE(a_shutdown_ends_a_wait_for_datagrams) {
  long fd = socket(AF_INET, SOCK_DGRAM, 0);
  pthread_t thread = start(receive_until_shut_down, (void *)fd);
  FAILS(shutdown(fd, SHUT_RD), ENOTCONN);
  join(thread);
}

CASE(a_server_runs_out_of_descriptors) {
  int listener = listen_on(&server), fd = connect_to_server();
  assert(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){fd + 2, fd + 2}));
  FAILS(pipe((int[2]){0}), EMFILE);
  int last = dup(fd);
  FAILS(accept(listener, NULL, NULL), EMFILE);
  assert(!close(last) && accept(listener, NULL, NULL) == last);
}

CASE(a_unix_socket_names_its_peer) {
  int ends[2];
  struct ucred peer;
  assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  assert(!getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
  assert(peer.pid == getpid());
}

CASE(the_loopback_interface_can_be_found) {
  struct ifaddrs *all, *each;
  struct addrinfo *found, hints = {AI_ADDRCONFIG | AI_NUMERICHOST, AF_UNSPEC, SOCK_STREAM};
  assert(!getifaddrs(&all));
  for (each = all; strcmp(each->ifa_name, "lo") || each->ifa_addr->sa_family != AF_INET;)
    each = each->ifa_next;
  assert(((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  freeifaddrs(all);
  assert(!getaddrinfo("127.0.0.1", "80", &hints, &found));
  freeaddrinfo(found);
}
