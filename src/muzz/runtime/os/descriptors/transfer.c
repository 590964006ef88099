/* Reading and writing. A stream is tried without blocking, and the scheduler does the waiting. */
#include "detect/exits.h"
#include "os/network/network.h"

#include <limits.h>
#include <sys/uio.h>

/* The buffer for sendfile and splice. It lies on the thread's stack, so it is small. */
#define COPY_BYTES 16384
/* Linux transfers no more than this in one call. */
#define LONGEST_COPY 0x7ffff000UL

size_t os_total_size(const struct iovec *pieces, size_t count) {
  size_t total = 0;
  for (size_t i = 0; i < count; i++) total += pieces[i].iov_len;
  return total;
}

void os_count_written(long bytes) {
  if (bytes == -ENOSPC) os_limit("it filled the disk that holds its scratch folder");
  if (bytes <= 0) return;
  os.written += OS_MIN(bytes, OS_MAX_WRITTEN + 1);
  if (os.written > OS_MAX_WRITTEN) os_limit("it wrote more than 256 MB to files");
}

/* A run that skips the prologue still has to show what that printed, since tests are judged by it.
 */
static char prologue_output[65536];
static size_t prologue_output_size;

void os_print_prologue(void) {
  os.printed += prologue_output_size;
  if (prologue_output_size) muzz_syscall(SYS_write, 1, prologue_output, prologue_output_size);
}

static void keep_for_later_runs(const struct iovec *pieces, size_t count, size_t size) {
  if (size > sizeof prologue_output - prologue_output_size) return muzz_end_prologue();
  for (size_t i = 0; i < count; prologue_output_size += pieces[i++].iov_len)
    muzz_copy(prologue_output + prologue_output_size, pieces[i].iov_base, pieces[i].iov_len);
}

static long print(int fd, const struct iovec *pieces, size_t count) {
  size_t size = os_total_size(pieces, count);
  if (muzz_in_prologue && (muzz_shared->setup.skip_prologue || muzz_run->flags & MUZZ_RUN_PROLOGUE))
    keep_for_later_runs(pieces, count, size);
  for (size_t i = 0; i < count; i++) muzz_scan_output(pieces[i].iov_base, pieces[i].iov_len);
  if (!muzz_starting && !(muzz_run->flags & MUZZ_RUN_RECORD)) return size;
  long most = muzz_shared->setup.output_bytes;
  for (size_t i = 0; i < count && os.printed < most; i++) {
    size_t part = OS_MIN(pieces[i].iov_len, (size_t)(most - os.printed));
    muzz_syscall(SYS_write, fd, pieces[i].iov_base, part);
    os.printed += part;
  }
  return size;
}

static long try_to_write(int fd, const struct msghdr *message, int flags) {
  if (os_descriptor(fd)->kind == OS_SOCKET) return os_send(fd, message, flags);
  /* A pipe that polls as writable has room for this much. */
  if (os_total_size(message->msg_iov, message->msg_iovlen) <= PIPE_BUF && os_ready(fd, POLLOUT))
    return muzz_syscall(SYS_writev, fd, message->msg_iov, message->msg_iovlen);
  long mode = muzz_syscall(SYS_fcntl, fd, F_GETFL);
  muzz_syscall(SYS_fcntl, fd, F_SETFL, mode | O_NONBLOCK);
  long result = muzz_syscall(SYS_writev, fd, message->msg_iov, message->msg_iovlen);
  muzz_syscall(SYS_fcntl, fd, F_SETFL, mode);
  return result;
}

static long try_to_read(int fd, struct msghdr *message, int flags) {
  if (os_descriptor(fd)->kind == OS_SOCKET) return os_receive(fd, message, flags);
  if (os_total_size(message->msg_iov, message->msg_iovlen) && !os_ready(fd, POLLIN)) {
    long mode = muzz_syscall(SYS_fcntl, fd, F_GETFL);
    if (!(mode & O_NONBLOCK) && (mode & O_ACCMODE) != O_WRONLY) return -EAGAIN;
  }
  return muzz_syscall(SYS_readv, fd, message->msg_iov, message->msg_iovlen);
}

/* After a shutdown, a datagram socket gives the end of its data only to a call that would wait. */
static bool has_ended(const struct call *call, int flags) {
  int fd = call->a[0];
  return os_descriptor(fd)->flags & OS_PACKETS && !(flags & MSG_DONTWAIT) &&
         os_ready(fd, POLLRDHUP) && os_may_wait(call, fd);
}

/* Waits until some data can be transferred, and transfers as much as fits in one call. */
static long move_some(struct call *call, struct msghdr *message, int flags, bool out) {
  for (;;) {
    int fd = call->a[0]; /* which changes if another thread closes it during the wait */
    if (out) os_publish(fd);
    long result = out ? try_to_write(fd, message, flags) : try_to_read(fd, message, flags);
    if (result == -EAGAIN && !out && has_ended(call, flags))
      result = message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
    if (result != -EAGAIN) {
      if (!out) os_subscribe(fd);
      if (result > 0 && !(flags & MSG_PEEK))
        muzz_progress();
      else
        muzz_observe(os_channel(fd), result);
      os_recheck();
      return result;
    }
    if (flags & MSG_DONTWAIT)
      muzz_observe(os_channel(fd), result);
    else
      result = os_await(call, fd, out ? POLLOUT : POLLIN);
    if (result) return result;
  }
}

/* What is left of the piece in which the first `done` bytes end. */
static struct iovec rest_of_piece(const struct iovec *piece, size_t done) {
  for (; done >= piece->iov_len; piece++) done -= piece->iov_len;
  return (struct iovec){(char *)piece->iov_base + done, piece->iov_len - done};
}

static void raise_broken_pipe(void) {
  if (muzz_os_forked)
    muzz_syscall(SYS_tkill, muzz_syscall(SYS_gettid), SIGPIPE);
  else
    os_signal(OS_PID + muzz_current->number, SIGPIPE, SI_USER, (union sigval){0});
}

static long move_stream(struct call *call, struct msghdr *message, int flags, bool out) {
  long size = os_total_size(message->msg_iov, message->msg_iovlen);
  long done = move_some(call, message, flags, out), last = done;
  bool packets = os_descriptor(call->a[0])->flags & OS_PACKETS;
  /* A Unix socket does not read on past descriptors that were sent. */
  bool whole = out || ((flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && !packets &&
                       !message->msg_controllen);
  while (whole && last > 0 && done < size) {
    struct iovec rest = rest_of_piece(message->msg_iov, done);
    last = move_some(call, &(struct msghdr){.msg_iov = &rest, .msg_iovlen = 1},
                     flags | OS_MSG_CONTINUED, out);
    if (last > 0) done += last;
  }
  /* A socket raises the signal only if it is a stream, and only if nothing was sent. */
  bool raises = os_descriptor(call->a[0])->kind != OS_SOCKET || (!packets && done < 0);
  if (last == -EPIPE && raises && !(flags & MSG_NOSIGNAL)) raise_broken_pipe();
  return done;
}

static long move_file(struct call *call, bool out) {
  if (out && os_descriptor(call->a[0])->kind == OS_INPUT) return -EBADF;
  long result = os_pass(call);
  bool changes = out && !(os_descriptor(call->a[0])->flags & OS_USERS);
  if (changes) os_count_written(result);
  if (result <= 0) return result;
  if (changes) os_date(call->a[0], NULL);
  muzz_result->cost += result / 8;
  if (!out) muzz_progress();
  return result;
}

static long move(struct call *call, struct iovec *pieces, size_t count, bool out) {
  int fd = call->a[0];
  if (muzz_os_forked && !os_descriptor(fd)->endpoint) return os_pass(call);
  if (count > IOV_MAX) return -EINVAL;
  if (os_descriptor(fd)->kind == OS_OUTPUT) return out ? print(fd, pieces, count) : -EBADF;
  os_point(call, fd);
  switch (os_descriptor(fd)->kind) {
  case OS_RANDOM:
    for (size_t i = 0; i < count && !out; i++) os_random(pieces[i].iov_base, pieces[i].iov_len);
    return os_total_size(pieces, count);
  case OS_SIGNALS:
    return out || !count ? -EINVAL : os_read_signals(call, pieces->iov_base, pieces->iov_len);
  case OS_EPOLL:
    return -EINVAL;
  case OS_TIMER:
    if (out) return -EINVAL;
    break;
  case OS_SOCKET:
    if (!out && !os_total_size(pieces, count)) return 0;
    break;
  case OS_COUNTER:
    if (os_total_size(pieces, count) < sizeof(uint64_t)) return -EINVAL;
    break;
  case OS_PIPE:
  case OS_FOREIGN:
    break;
  default:
    return move_file(call, out);
  }
  return move_stream(call, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, 0, out);
}

static long move_buffer(struct call *call) {
  bool at_offset = call->number == SYS_pread64 || call->number == SYS_pwrite64;
  if (at_offset && os_descriptor(call->a[0])->kind >= OS_PIPE) return -ESPIPE;
  struct iovec piece = {(void *)call->a[1], call->a[2]};
  return move(call, &piece, 1, call->number == SYS_write || call->number == SYS_pwrite64);
}

static long read_pieces(struct call *call) {
  return move(call, (struct iovec *)call->a[1], (unsigned)call->a[2], false);
}

static long write_pieces(struct call *call) {
  return move(call, (struct iovec *)call->a[1], (unsigned)call->a[2], true);
}

static long move_message(struct call *call, struct msghdr *message, int flags, bool out) {
  os_point(call, call->a[0]);
  enum kind kind = os_descriptor(call->a[0])->kind;
  if (kind != OS_SOCKET) return kind ? -ENOTSOCK : -EBADF;
  return move_stream(call, message, flags, out);
}

static long send_to(struct call *call) {
  struct iovec piece = {(void *)call->a[1], call->a[2]};
  struct msghdr message = {.msg_name = (void *)call->a[4],
                           .msg_namelen = call->a[5],
                           .msg_iov = &piece,
                           .msg_iovlen = 1};
  return move_message(call, &message, call->a[3], true);
}

static long receive_from(struct call *call) {
  socklen_t *size = call->a[4] ? (socklen_t *)call->a[5] : NULL;
  struct iovec piece = {(void *)call->a[1], call->a[2]};
  struct msghdr message = {.msg_name = (void *)call->a[4],
                           .msg_namelen = size ? *size : 0,
                           .msg_iov = &piece,
                           .msg_iovlen = 1};
  long result = move_message(call, &message, call->a[3], false);
  if (result >= 0 && size) *size = message.msg_namelen;
  return result;
}

static long move_one_message(struct call *call) {
  return move_message(call, (struct msghdr *)call->a[1], call->a[2], call->number == SYS_sendmsg);
}

static long move_messages(struct call *call) {
  struct mmsghdr *messages = (struct mmsghdr *)call->a[1];
  bool out = call->number == SYS_sendmmsg;
  int flags = call->a[3] & ~MSG_WAITFORONE;
  unsigned done = 0;
  for (; done < (unsigned)call->a[2]; done++) {
    long result = move_message(call, &messages[done].msg_hdr, flags, out);
    if (result < 0) return done ? done : result;
    messages[done].msg_len = result;
    if (call->a[3] & MSG_WAITFORONE) flags |= MSG_DONTWAIT;
  }
  return done;
}

static long move_at(long number, int fd, char *buffer, size_t size, const int64_t *offset) {
  return os_emulate(&(struct call){number, {fd, (long)buffer, size, offset ? *offset : 0}, NULL});
}

static long copy_buffer(int from, int64_t *from_at, int to, int64_t *to_at, size_t size) {
  char buffer[COPY_BYTES];
  long got = move_at(from_at ? SYS_pread64 : SYS_read, from, buffer, size, from_at);
  if (got <= 0) return got;
  long put = move_at(to_at ? SYS_pwrite64 : SYS_write, to, buffer, got, to_at);
  long kept = put < 0 ? 0 : put;
  if (to_at) *to_at += kept;
  if (from_at)
    *from_at += kept;
  else if (kept < got)
    os_kernel(SYS_lseek, from, kept - got, SEEK_CUR);
  return put;
}

/* Like the kernel, this waits for a stream's first bytes and for the first room in a pipe only. */
static long copy_between(int from, int64_t *from_at, int to, int64_t *to_at, size_t size) {
  bool from_stream = os_descriptor(from)->kind >= OS_PIPE;
  bool to_pipe = os_descriptor(to)->kind == OS_PIPE;
  size_t most = to_pipe ? PIPE_BUF : COPY_BYTES, done = 0;
  size = OS_MIN(size, LONGEST_COPY);
  for (;;) {
    long put = copy_buffer(from, from_at, to, to_at, OS_MIN(size - done, most));
    if (put <= 0) return done ? (long)done : put;
    done += put;
    if (done == size || (size_t)put < most || (from_stream && !os_ready(from, POLLIN)) ||
        (to_pipe && !os_ready(to, POLLOUT)))
      return done;
  }
}

static long send_file(struct call *call) {
  if (muzz_os_forked && !os_descriptor(call->a[0])->endpoint) return os_pass(call);
  return copy_between(call->a[1], (int64_t *)call->a[2], call->a[0], NULL, call->a[3]);
}

static long copy_range(struct call *call) {
  const long *a = call->a;
  if (muzz_os_forked && !os_descriptor(a[0])->endpoint && !os_descriptor(a[2])->endpoint)
    return os_pass(call);
  /* What has left a pipe cannot be put back if the other side turns out to be full. */
  if (os_descriptor(a[0])->kind >= OS_PIPE && os_descriptor(a[2])->kind >= OS_PIPE &&
      !os_blocking(a[2]))
    os_uncontrolled(call);
  return copy_between(a[0], (int64_t *)a[1], a[2], (int64_t *)a[3], a[4]);
}

static long resize(struct call *call) {
  enum kind kind = os_descriptor(call->a[0])->kind;
  if (kind != OS_FILE) return kind ? -EINVAL : -EBADF;
  /* Through a mapping, the new part can be filled without another call. */
  struct stat status = {0};
  os_kernel(SYS_fstat, call->a[0], &status);
  long size = call->number == SYS_fallocate ? call->a[2] + call->a[3] : call->a[1];
  if (size > status.st_size) os_count_written(size - status.st_size);
  long result = os_pass(call);
  if (!result) os_date(call->a[0], NULL);
  return result;
}

const struct rule os_transfer_rules[] = {
    RULE(read, move_buffer, OS_FD | OS_CHILD),
    RULE(write, move_buffer, OS_FD | OS_CHILD),
    RULE(pread64, move_buffer, OS_FD),
    RULE(pwrite64, move_buffer, OS_FD),
    RULE(readv, read_pieces, OS_FD | OS_CHILD),
    RULE(preadv, read_pieces, OS_FD),
    RULE(preadv2, read_pieces, OS_FD),
    RULE(writev, write_pieces, OS_FD | OS_CHILD),
    RULE(pwritev, write_pieces, OS_FD),
    RULE(pwritev2, write_pieces, OS_FD),
    RULE(sendto, send_to, OS_FD | OS_CHILD),
    RULE(recvfrom, receive_from, OS_FD | OS_CHILD),
    RULE(sendmsg, move_one_message, OS_FD | OS_CHILD),
    RULE(recvmsg, move_one_message, OS_FD | OS_CHILD),
    RULE(sendmmsg, move_messages, OS_FD | OS_CHILD),
    RULE(recvmmsg, move_messages, OS_FD | OS_CHILD),
    RULE(sendfile, send_file, OS_CHILD),
    RULE(splice, copy_range, OS_CHILD),
    RULE(copy_file_range, copy_range, 0),
    RULE(ftruncate, resize, OS_FD),
    RULE(fallocate, resize, OS_FD),
    {0},
};
