/* Waiting for descriptors. The kernel says what is ready, and never sleeps for the target: after
 * each change to a stream we ask it again on behalf of every thread that waits. */
#include "os/network/network.h"
#include "os/serving.h"

#include <sys/epoll.h>
#include <sys/select.h>

#define MILLISECOND (OS_SECOND / 1000)
/* Far enough up that the program's own descriptors get the numbers that they would without it. */
#define FIRST_KEPT_FD (MUZZ_FIRST_FD - 200)

/* epoll does not say which descriptor an event is from, so its events are ordered after every
 * earlier change to any stream. */
static char any_stream;

/* Puts the state of our TCP and UDP sockets in place of their placeholders', and counts again. */
static long poll_sockets(struct pollfd *set, size_t count) {
  long ready = 0;
  for (struct pollfd *entry = set; entry < set + count; entry++) {
    if (os_descriptor(entry->fd)->endpoint)
      entry->revents = os_socket_events(entry->fd) & (entry->events | POLLERR | POLLHUP);
    ready += entry->revents != 0;
  }
  return ready;
}

/* Like poll with a timeout of 0. */
static long poll_now(struct pollfd *set, size_t count) {
  size_t modelled = 0;
  while (modelled < count && os_descriptor(set[modelled].fd)->endpoint) modelled++;
  long result = modelled < count ? muzz_syscall(SYS_ppoll, set, count, &(struct timespec){0}) : 0;
  return result < 0 ? result : poll_sockets(set, count);
}

bool os_ready(int fd, short events) { return poll_now(&(struct pollfd){fd, events, 0}, 1) > 0; }

bool os_blocking(int fd) { return !(muzz_syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK); }

void os_subscribe(int fd) {
  if (!muzz_os_forked) muzz_acquire(os_channel(fd));
}

void os_publish(int fd) {
  if (muzz_os_forked) return;
  muzz_release(os_channel(fd));
  muzz_release(&any_stream);
}

static struct muzz_os_thread *watcher(const struct muzz_thread *thread) {
  bool waits = thread->op == MUZZ_OP_IO || thread->op == MUZZ_OP_POLL;
  return waits && thread->state == MUZZ_WAITING ? thread->os : NULL;
}

bool os_any_ready(struct pollfd *set, uint32_t count) {
  if (poll_now(set, count) <= 0) return false;
  /* The kernel lets a thread sleep on in a descriptor that another has closed. */
  for (uint32_t i = 0; i < count; i++)
    if (set[i].revents & ~POLLNVAL) return true;
  return false;
}

static bool can_go_on(const struct muzz_os_thread *state) {
  if (!state->attempt)
    return os_any_ready(state->watched, state->watched_count) ||
           (state->kept.fd && os_ready(state->kept.fd, state->kept.events));
  return (state->attempt->result = state->attempt->make(state->attempt)) != -EAGAIN;
}

void os_recheck(void) {
  if (os.touched & OS_TOUCHED_SOCKETS) os_refresh_sockets();
  if (muzz_os_forked) return;
  if (os.touched & OS_TOUCHED_CHILDREN) os_recheck_futexes();
  if (!os.watchers) return;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    const struct muzz_os_thread *state = watcher(muzz_live[i]);
    if (state && can_go_on(state)) muzz_wake(muzz_live[i], MUZZ_WOKEN);
  }
}

void os_keep_for_waiters(int fd) {
  for (uint32_t i = 0; os.watchers && !muzz_os_forked && i < muzz_live_count; i++) {
    struct muzz_os_thread *state = watcher(muzz_live[i]);
    for (uint32_t j = 0; state && j < state->watched_count && !state->kept.fd; j++) {
      if (state->watched[j].fd != fd) continue;
      long copy = os_copied(fd, muzz_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD));
      if (copy < 0) continue;
      state->kept = (struct pollfd){copy, state->watched[j].events, 0};
      /* poll and select look the number up again when they wake. Other calls use the file. */
      if (state->call->number != SYS_ppoll && state->call->number != SYS_pselect6)
        state->call->a[0] = state->watched->fd = copy;
    }
  }
}

void os_close_kept(void) {
  struct muzz_os_thread *state = muzz_current->os;
  int fd = state->kept.fd;
  state->kept.fd = 0;
  os_close(fd);
}

long os_persist(const struct call *call, struct attempt attempt) {
  long error = 0;
  while (!error && (attempt.result = attempt.make(&attempt)) == -EAGAIN) {
    os_thread()->attempt = &attempt;
    os_thread()->watched_count = 0;
    os.watchers++;
    error = os_wait(call, MUZZ_OP_IO, (void *)-1, MUZZ_NEVER, true);
    os.watchers--;
    if (attempt.result != -EAGAIN) break;
  }
  return attempt.result == -EAGAIN ? error : attempt.result;
}

const char *os_wait_for_client(const struct muzz_thread *thread) {
  const struct muzz_os_thread *state = watcher(thread);
  for (uint32_t i = 0; state && i < state->watched_count; i++)
    if (os_descriptor(state->watched[i].fd)->flags & OS_PUBLIC) return state->waiting_in;
  return NULL;
}

static long watch(const struct call *call, enum muzz_op op, struct pollfd *set, uint32_t count,
                  int64_t deadline, bool restartable) {
  /* We cannot wait for a device even with a timeout, as virtual time passes before it answers. */
  for (uint32_t i = 0; i < count; i++)
    if (os_descriptor(set[i].fd)->kind == OS_FOREIGN) os_uncontrolled(call);
  struct muzz_os_thread *state = os_thread();
  state->attempt = NULL;
  state->call = (struct call *)call;
  state->call->has_waited = true;
  state->watched = set;
  state->watched_count = count;
  state->waiting_in = os_name(call);
  os.watchers++;
  intptr_t object = count ? os_descriptor(set->fd)->channel : -1;
  long result = os_wait(call, op, (void *)object, deadline, restartable);
  os.watchers--;
  return result;
}

long os_await_until(const struct call *call, int fd, short events, int64_t end) {
  if (!os_may_wait(call, fd)) {
    muzz_observe(os_channel(fd), 0);
    return -EAGAIN;
  }
  struct timeval limit = {0};
  if (os_descriptor(fd)->kind == OS_SOCKET) limit = os_socket_timeout(fd, events);
  struct timespec span = {limit.tv_sec, limit.tv_usec * 1000};
  int64_t timeout = os_after(os_nanoseconds(&span) ? &span : NULL), deadline = OS_MIN(timeout, end);
  struct pollfd entry = {fd, events, 0};
  bool restartable = timeout == MUZZ_NEVER;
  long result = muzz_os_forked ? os_wait_in_child(&entry, 1, deadline, restartable, NULL)
                               : watch(call, MUZZ_OP_IO, &entry, 1, deadline, restartable);
  return result == -ETIMEDOUT && deadline == timeout ? -EAGAIN : result;
}

/* One of the calls that wait for any of several descriptors. */
struct query {
  struct pollfd *set;
  uint32_t count;
  int64_t deadline;
  const uint64_t *mask;
  long (*ask)(const struct call *, const struct query *);
};

/* A child process needs our help only if it has TCP or UDP sockets. */
static bool kernel_can_wait(void) { return muzz_os_forked && !(os.touched & OS_TOUCHED_SOCKETS); }

static long answer_in_child(struct call *call, struct query *query) {
  for (long error = 0;;) {
    os_recheck();
    long result = query->ask(call, query);
    if (result || error) return result;
    error = os_wait_in_child(query->set, query->count, query->deadline, false, query->mask);
    if (error == -EINTR) return error;
  }
}

static long answer(struct call *call, struct query *query) {
  if (muzz_os_forked) return answer_in_child(call, query);
  for (uint32_t i = 0; i < query->count; i++)
    if ((unsigned)query->set[i].fd < MUZZ_FIRST_FD) os_use(query->set[i].fd);
  intptr_t object = query->count ? os_descriptor(query->set->fd)->channel : -1;
  muzz_point(MUZZ_OP_POLL, (void *)object);
  if (os.touched & OS_TOUCHED_CHILDREN) os_settle();
  uint64_t mask = muzz_current->signal_mask;
  long result = query->ask(call, query);
  if (!result && query->mask && os_wait_with_mask(query->mask, &mask)) result = -EINTR;
  if (!result && query->deadline <= muzz_now) muzz_observe(&any_stream, 0);
  while (!result && query->deadline > muzz_now) {
    result = watch(call, MUZZ_OP_POLL, query->set, query->count, query->deadline, false);
    if (result != -EINTR) result = query->ask(call, query);
    /* A handler may have run just as the thread was woken for something that is gone again. */
    if (!result && muzz_os_interrupted(false)) result = -EINTR;
  }
  if (query->mask) os_set_mask(mask);
  return result;
}

static int64_t after_milliseconds(int count) {
  return count < 0 ? MUZZ_NEVER : muzz_now + count * MILLISECOND;
}

static long ask_poll(const struct call *call, const struct query *query) {
  (void)call;
  long result = os_kernel(SYS_ppoll, query->set, query->count, &(struct timespec){0});
  if (result >= 0) result = poll_sockets(query->set, query->count);
  for (uint32_t i = 0; result > 0 && i < query->count; i++)
    if (query->set[i].revents & (POLLIN | POLLHUP)) os_subscribe(query->set[i].fd);
  return result;
}

static long poll_set(struct call *call) {
  if (kernel_can_wait()) return os_pass(call);
  const struct timespec *span = (struct timespec *)call->a[2];
  if (span && !os_valid_time(span)) return -EINVAL;
  struct query query = {(struct pollfd *)call->a[0], call->a[1], os_after(span),
                        (uint64_t *)call->a[3], ask_poll};
  return answer(call, &query);
}

/* For select's three sets, in order: what to ask poll for, and what in its answer counts. */
static const short asked[] = {POLLIN, POLLOUT, POLLPRI};
static const short counted[] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

static uint64_t *word_of(const struct call *call, int set, int fd) {
  return (uint64_t *)call->a[1 + set] + fd / 64;
}

static long ask_select(const struct call *call, const struct query *query) {
  long found = 0;
  if (ask_poll(call, query) <= 0) return 0;
  for (struct pollfd *entry = query->set; entry < query->set + query->count; entry++) {
    if (entry->revents & POLLNVAL) return -EBADF;
    long before = found;
    for (int set = 0; set < 3; set++)
      found += entry->events & asked[set] && entry->revents & counted[set];
    /* poll reports a hang-up whatever it was asked, and would go on doing so. */
    if (entry->revents && found == before) entry->fd = ~entry->fd;
  }
  return found;
}

static long select_sets(struct call *call) {
  if (kernel_can_wait()) return os_pass(call);
  int end = OS_MIN((int)call->a[0], MUZZ_FIRST_FD);
  struct timespec *time = (struct timespec *)call->a[4];
  if (end < 0 || (time && (time->tv_sec < 0 || time->tv_nsec < 0))) return -EINVAL;
  struct pollfd entries[end + 1];
  struct query query = {entries, 0, os_after(time), NULL, ask_select};
  if (call->a[5]) query.mask = *(uint64_t **)call->a[5];
  for (int fd = 0; fd < end; fd++) {
    short events = 0;
    for (int set = 0; set < 3; set++)
      if (call->a[1 + set] && *word_of(call, set, fd) >> fd % 64 & 1) events |= asked[set];
    if (events) entries[query.count++] = (struct pollfd){fd, events, 0};
  }

  long result = answer(call, &query);
  if (time && query.deadline != MUZZ_NEVER) *time = os_timespec(query.deadline - muzz_now);
  for (const struct pollfd *entry = entries; result >= 0 && entry < entries + query.count;
       entry++) {
    int fd = entry->fd < 0 ? ~entry->fd : entry->fd;
    for (int set = 0; set < 3; set++)
      if (entry->events & asked[set] && !(entry->revents & counted[set]))
        *word_of(call, set, fd) &= ~(1UL << fd % 64);
  }
  return result;
}

static long ask_epoll(const struct call *call, const struct query *query) {
  (void)query;
  long result = muzz_syscall(SYS_epoll_pwait, call->a[0], call->a[1], call->a[2], 0);
  os_translate_events((struct epoll_event *)call->a[1], result);
  if (result > 0 && !muzz_os_forked) muzz_acquire(&any_stream);
  return result;
}

static long wait_in_epoll(struct call *call) {
  if (kernel_can_wait()) return os_pass(call);
  struct query query = {&(struct pollfd){call->a[0], POLLIN, 0}, 1, after_milliseconds(call->a[3]),
                        (uint64_t *)call->a[4], ask_epoll};
  if (call->number == SYS_epoll_pwait2) query.deadline = os_after((struct timespec *)call->a[3]);
  return answer(call, &query);
}

static long change_epoll(struct call *call) {
  if ((unsigned)call->a[2] >= MUZZ_FIRST_FD) return -EBADF;
  os_point(call, call->a[0]);
  os_publish(call->a[0]);
  const struct descriptor *member = os_descriptor(call->a[2]);
  long result = member->endpoint ? os_register_socket(call) : os_pass(call);
  /* If an event can come to the member from outside the run, it can come to the epoll too. */
  if (result == 0 && (member->flags & OS_PUBLIC || member->kind == OS_FOREIGN))
    os_descriptor(call->a[0])->flags |= OS_PUBLIC;
  os_recheck();
  return result;
}

const struct rule os_readiness_rules[] = {
    RULE(ppoll, poll_set, OS_CHILD),
    RULE(pselect6, select_sets, OS_CHILD),
    RULE(epoll_pwait, wait_in_epoll, OS_FD | OS_CHILD),
    RULE(epoll_pwait2, wait_in_epoll, OS_FD | OS_CHILD),
    RULE(epoll_ctl, change_epoll, OS_FD | OS_CHILD),
    {0},
};
