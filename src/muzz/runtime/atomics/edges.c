/* All that orders threads beside atomic accesses: fences, locks, threads, the kernel and libraries.
 */
#include "history.h"

uint8_t __muzz_crossed;

/* What has been released to each lock or the like, in a hash table with open addressing. */
static struct channel {
  struct view released;
  const void *object;
} *channels;
static uint32_t channel_room, channel_count;

static struct view kernel;

static struct muzz_views *views_of(struct muzz_thread *thread) {
  if (muzz_unlikely(!thread->views)) thread->views = muzz_allocate(sizeof *thread->views);
  current(&thread->views->now);
  return thread->views;
}

struct muzz_views *muzz_own_views(void) { return views_of(muzz_current); }

/* ---- Fences ---- */

static void add_fence(struct view *now) {
  /* If nothing has been seen since the last one, that has all the edges that another would add. */
  if (now->seen & muzz_history.fences) {
    uint32_t index = latest_of(now->seen & muzz_history.fences);
    const struct event *last = &muzz_history.events[index];
    if (now->seen == (last->seen | only(index))) return;
  }
  muzz_make_room();
  event_set own = muzz_add_event(&(struct event){current(now)->seen, now->strong});
  muzz_history.fences |= own;
  muzz_history.sequential |= own;
  now->seen |= own;
  now->strong |= own;
}

/* On x86 each call that synchronises has a locked instruction, and that is a full fence. */
static struct view *drained(struct view *now) {
  if (is_x86()) now->strong = now->seen;
  return now;
}

void muzz_weak_fence(uint32_t flags) {
  if (!muzz_has_history()) return;
  struct muzz_views *views = muzz_own_views();
  if (flags & MUZZ_ATOMIC_ACQUIRES) join_views(&views->now, &views->pending);
  if (flags & MUZZ_ATOMIC_SEQUENTIAL)
    is_x86() ? (void)drained(&views->now) : add_fence(&views->now);
  if (flags & MUZZ_ATOMIC_RELEASES) views->fenced = views->now;
}

/* ---- Locks and the like ---- */

static struct channel *slot_for(const void *object) {
  uint32_t i = muzz_mix(0, (uintptr_t)object) & (channel_room - 1);
  while (channels[i].object && channels[i].object != object) i = (i + 1) & (channel_room - 1);
  return &channels[i];
}

static struct channel *channel_for(const void *object) {
  if (channel_count * 2 >= channel_room) {
    const struct channel *old = channels;
    uint32_t old_room = channel_room;
    channel_room = old_room ? old_room * 4 : 8;
    channels = muzz_allocate(channel_room * sizeof *channels);
    for (uint32_t i = 0; i < old_room; i++)
      if (old[i].object) *slot_for(old[i].object) = old[i];
  }
  struct channel *channel = slot_for(object);
  channel_count += !channel->object;
  channel->object = object;
  return channel;
}

void muzz_join_released(struct view *into, const void *object) {
  if (channel_count) join_views(into, &slot_for(object)->released);
}

void muzz_weak_acquire(const void *object) {
  if (!muzz_has_history()) return;
  struct view *now = &muzz_own_views()->now;
  muzz_join_released(now, object);
  drained(now);
}

void muzz_weak_release(const void *object) {
  if (muzz_has_history())
    join_views(&channel_for(object)->released, drained(&muzz_own_views()->now));
}

/* ---- Threads ---- */

void muzz_weak_pass_on(struct muzz_thread *thread) {
  if (!muzz_has_history()) return;
  join_views(&views_of(thread)->now, drained(&muzz_own_views()->now));
}

void muzz_weak_join(struct muzz_thread *thread) {
  if (!muzz_has_history()) return;
  struct view *now = &muzz_own_views()->now;
  join_views(now, &views_of(thread)->now);
  drained(now);
}

/* A library may order threads in any way. Only one thread runs at a time, so it is soon enough to
 * allow for that when another is about to run, or at this one's next atomic operation. */
void muzz_weak_switch(const struct muzz_thread *next) {
  if (muzz_unlikely(__muzz_crossed)) muzz_settle_history();
  muzz_current->has_crossed = __muzz_crossed;
  __muzz_crossed = next->has_crossed;
}

/* ---- The kernel ---- */

void muzz_weak_kernel(void) {
  if (!muzz_has_history()) return;
  join_views(&muzz_own_views()->now, &kernel);
  muzz_weak_fence(MUZZ_ATOMIC_FULL_FENCE);
  join_views(&kernel, &muzz_own_views()->now);
}

void muzz_weak_system_call(long number) {
  if (muzz_likely(!muzz_history.count)) return;
  switch (number) {
  /* These pass nothing between threads, and some never enter the kernel. */
  case SYS_clock_gettime:
  case SYS_gettimeofday:
  case SYS_getcpu:
  case SYS_gettid:
  case SYS_sched_yield:
  case SYS_nanosleep:
  case SYS_clock_nanosleep:
    return;
  /* These make every processor run a fence. Asymmetric fences and RCU count on that. */
  case SYS_membarrier:
  case SYS_mprotect:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_madvise:
  case SYS_sched_setaffinity:
    return muzz_settle_history();
  default:
    muzz_weak_kernel();
  }
}
