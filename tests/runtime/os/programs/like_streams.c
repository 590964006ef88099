// Pipes, sockets and the calls that wait for them. Every case passes on the real kernel too.
#include "cases.h"

static int ends[2], message;
static char big[200000];

THREAD(write_much) {
  message = 1;
  assert(write(ends[1], big, sizeof big) == sizeof big && !close(ends[1]));
  return NULL;
}

static void read_much(void) {
  static char buffer[50000];
  pthread_t writer = start(write_much, NULL);
  long total = 0;
  for (long got; (got = read(ends[0], buffer, sizeof buffer)); total += got) assert(got > 0);
  assert(total == sizeof big && message++ == 1);
  join(writer);
}

CASE(a_full_pipe_holds_its_writer_back) {
  assert(!pipe(ends) && ends[0] == 3);
  read_much();
  assert(!(fcntl(ends[0], F_GETFL) & O_NONBLOCK));
}

CASE(a_socket_pair_does_too) {
  assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  assert(!setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int)));
  read_much();
}

CASE(a_pipe_need_not_block) {
  assert(!pipe2(ends, O_NONBLOCK));
  FAILS(read(ends[0], big, 1), EAGAIN);
  assert(write(ends[1], big, sizeof big) == 65536);
  FAILS(write(ends[1], big, 1), EAGAIN);
  FAILS(read(ends[1], big, 1), EBADF);
  signal(SIGPIPE, SIG_IGN);
  close(ends[0]);
  FAILS(write(ends[1], big, 1), EPIPE);
}

THREAD(print_lines) {
  for (int i = 0; i < 3; i++) fprintf(argument, "%30000d\n", i);
  return NULL;
}

THREAD(drain) {
  static char buffer[65536];
  long total = 0;
  for (long got; (got = read(ends[0], buffer, sizeof buffer)) > 0;) total += got;
  return (void *)total;
}

CASE(a_thread_blocks_while_it_holds_a_file) {
  assert(!pipe(ends));
  FILE *file = fdopen(ends[1], "w");
  pthread_t first = start(print_lines, file), second = start(print_lines, file);
  pthread_t reader = start(drain, NULL);
  join(first), join(second), fclose(file);
  assert((long)join(reader) == 6 * 30001);
}

THREAD(count_up) {
  message = 2;
  assert(!eventfd_write((long)argument, 5));
  return NULL;
}

CASE(poll_select_and_epoll_see_an_eventfd) {
  int fd = eventfd(0, 0), epoll = epoll_create1(0);
  struct epoll_event event = {EPOLLIN | EPOLLET, {.u32 = 9}};
  assert(!pipe(ends) && !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
  for (int way = 0; way < 3; way++) {
    pthread_t thread = start(count_up, (void *)(long)fd);
    struct pollfd set[] = {{ends[0], POLLIN}, {fd, POLLIN}};
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    FD_SET(fd, &readable);
    if (way == 0) assert(poll(set, 2, -1) == 1 && !set[0].revents && set[1].revents == POLLIN);
    if (way == 1) {
      assert(select(ends[0] + 1, &readable, NULL, NULL, NULL) == 1);
      assert(FD_ISSET(fd, &readable) && !FD_ISSET(ends[0], &readable));
    }
    if (way == 2) {
      assert(epoll_wait(epoll, &event, 1, -1) == 1 && event.data.u32 == 9);
      assert(epoll_wait(epoll, &event, 1, 1) == 0);
    }
    eventfd_t value;
    assert(!eventfd_read(fd, &value) && value == 5 && message++ == 2);
    join(thread);
  }
}

static struct sockaddr_in server;

THREAD(ask) {
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  char answer[4];
  message = 3;
  assert(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
  assert(!connect(fd, (void *)&server, sizeof server));
  assert(send(fd, "pi", 2, 0) == 2 && send(fd, "ng", 2, 0) == 2 && !shutdown(fd, SHUT_WR));
  assert(recv(fd, answer, 4, MSG_WAITALL) == 4 && !memcmp(answer, "pong", 4) && !close(fd));
  return NULL;
}

CASE(tcp_works_on_loopback) {
  int listener = listen_on(&server);
  pthread_t client = start(ask, NULL);
  struct sockaddr_in peer;
  socklen_t size = sizeof peer;
  int fd = accept(listener, (void *)&peer, &size);
  assert(size == sizeof peer && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK) && peer.sin_port);
  char question[8];
  assert(recv(fd, question, 8, MSG_WAITALL) == 4 && message++ == 3 && write(fd, "pong", 4) == 4);
  join(client);
  int second = socket(AF_INET, SOCK_STREAM, 0);
  FAILS(bind(second, (void *)&server, sizeof server), EADDRINUSE);
  assert(!shutdown(listener, SHUT_RDWR));
  FAILS(connect(second, (void *)&server, sizeof server), ECONNREFUSED);
}

THREAD(accept_until_shut_down) {
  FAILS(accept((long)argument, NULL, NULL), EINVAL);
  return NULL;
}

CASE(a_shutdown_ends_an_accept) {
  long listener = listen_on(&server);
  pthread_t thread = start(accept_until_shut_down, (void *)listener);
  assert(!shutdown(listener, SHUT_RDWR));
  join(thread);
}

CASE(udp_works_on_loopback) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, sender;
  int in = socket(AF_INET, SOCK_DGRAM, 0), out = socket(AF_INET, SOCK_DGRAM, 0);
  socklen_t size = sizeof address;
  assert(!bind(in, (void *)&address, size) && !getsockname(in, (void *)&address, &size));
  assert(!setsockopt(in, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 2000}, 16));
  FAILS(recv(in, big, 9, 0), EAGAIN);
  assert(sendto(out, "ab", 2, 0, (void *)&address, size) == 2);
  assert(poll(&(struct pollfd){in, POLLIN}, 1, -1) == 1);
  assert(recvfrom(in, big, 9, 0, (void *)&sender, &size) == 2);
  assert(sendto(in, "c", 1, 0, (void *)&sender, size) == 1 && read(out, big, 9) == 1);
}

CASE(a_unix_socket_has_a_path) {
  struct sockaddr_un address = {AF_UNIX, "socket"}, seen = {0};
  int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
  FAILS(connect(client, (void *)&address, sizeof address), ENOENT);
  assert(!bind(listener, (void *)&address, sizeof address) && !listen(listener, 1));
  assert(!connect(client, (void *)&address, sizeof address) && accept(listener, NULL, NULL) > 0);
  assert(!getpeername(client, (void *)&seen, &(socklen_t){sizeof seen}));
  assert(!strcmp(seen.sun_path, "socket") && !unlink("socket"));
}

static void note_clean_up(void *unused) { message = 4; }

THREAD(block_for_ever) {
  pthread_cleanup_push(note_clean_up, NULL);
  char byte;
  if (argument == (void *)0) assert(read(ends[0], &byte, 1) < 0);
  if (argument == (void *)1) poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
  if (argument == (void *)2) sleep(1000);
  if (argument == (void *)3) pause();
  pthread_cleanup_pop(0);
  return NULL;
}

CASE(waits_are_cancellation_points) {
  assert(!pipe(ends));
  for (long way = 0; way < 4; way++) {
    message = 0;
    pthread_t thread = start(block_for_ever, (void *)way);
    assert(!pthread_cancel(thread) && join(thread) == PTHREAD_CANCELED && message == 4);
  }
}

THREAD(write_a_byte) {
  assert(write(ends[1], "x", 1) == 1);
  return NULL;
}

CASE(a_loop_that_polls_lets_the_writer_run) {
  assert(!pipe2(ends, O_NONBLOCK));
  pthread_t thread = start(write_a_byte, NULL);
  while (read(ends[0], big, 1) < 0) continue;
  join(thread);
  thread = start(write_a_byte, NULL);
  while (!poll(&(struct pollfd){ends[0], POLLIN}, 1, 0)) continue;
  join(thread);
}

THREAD(open_for_writing) {
  int fd = open("fifo", O_WRONLY);
  assert(write(fd, "x", 1) == 1 && !close(fd));
  return NULL;
}

CASE(the_ends_of_a_named_pipe_meet) {
  assert(!mkfifo("fifo", 0600));
  pthread_t thread = start(open_for_writing, NULL);
  int fd = open("fifo", O_RDONLY);
  assert(read(fd, big, 9) == 1 && read(fd, big, 9) == 0);
  join(thread);
}
