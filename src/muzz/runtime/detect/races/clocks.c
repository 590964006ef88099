/* Happens-before order by C11's rules: threads, locks, atomics, fences and release sequences.
 *
 * Accesses are watched only while there is more than one thread. Once a thread is alone and all
 * that the others did happens before it, nothing in the past can race with anything in the future.
 * Then watching stops, and it starts afresh with the next thread. */
#ifdef MUZZ_FAST
#include "vector_clock.h"

#include <sys/mman.h>

enum {
  MAX_LINKS = 256,
  /* A worker that has used half of the segments' numbers is replaced, so a run has the rest. */
  LAST_SEGMENT = (1UL << (64 - STAMP_SHIFT)) - 1,
  /* Segments are counted against that limit, and as memory, in groups of this many. */
  SEGMENT_GROUP = 1024,
  /* After a run that needed more than this, the detector's memory goes back to the kernel. */
  KEPT_BYTES = 128 << 20,
  /* What an atomic's read or write, or a lock, adds to a run's cost, in about nanoseconds. */
  ORDER_COST = 20,
};

struct lane {
  struct muzz_clock now;
  struct muzz_clock fenced;  /* as of its latest release fence, which a relaxed store releases */
  struct muzz_clock pending; /* from its relaxed loads, which its next acquire fence acquires */
  /* With MUZZ_RUN_PROVE, what would happen before it if every atomic were strong enough. Below
   * each stamp is the number of the weak link that stands in the way. */
  struct muzz_clock if_strong;
  uint64_t stamp;
  const struct muzz_thread *thread; /* null once the thread is gone, and nobody can join it */
};

/* One thread's part in a release sequence. A later store by that thread continues the sequence,
 * while a store by any other ends it. */
struct muzz_head {
  struct muzz_head *next;
  uint32_t thread;
  struct muzz_clock released;
};

struct muzz_view muzz_view;
uint32_t __muzz_watching;
uintptr_t __muzz_cell_masks[4];
uint8_t __muzz_unseen;

static struct lane *const lanes = (struct lane *)LANES_START;
static uint32_t lane_count, versions, *next_segment;
static bool proving;
/* With MUZZ_RUN_PROVE, all unseen code is taken to acquire and release this. */
static struct muzz_channel unseen_code;
/* How one lane's accesses would reach another, if a store and a load were strong enough. */
static struct link {
  uint32_t store_site, load_site, lane, reader;
  uint64_t released; /* the store does release the accesses up to this stamp, as after a fence */
  bool is_acquired;  /* by the load, or by a fence since */
} *links;
static uint32_t link_count;
/* The mutex that the current thread has unlocked, if the clocks do not show that yet. */
static const void *put_off;

/* ---- Threads ---- */

static struct lane *own_lane(void) { return &lanes[muzz_view.lane]; }

static uint32_t ticket(void) { return muzz_view.stamp >> 32 | 1; }

static void look_from(const struct muzz_thread *thread) {
  struct lane *lane = &lanes[thread->lane];
  muzz_view.lane = thread->lane;
  muzz_view.stamp = lane->stamp;
  muzz_view.clock = &lane->now;
  muzz_view.touched = NULL;
  __muzz_watching = ticket();
  muzz_view.ticket = proving || thread->unchecked ? UINT32_MAX : ticket();
}

__attribute__((noinline)) static void count_segments(uint32_t segment) {
  if (segment >= LAST_SEGMENT / 2) muzz_taint();
  if (segment > LAST_SEGMENT - SEGMENT_GROUP)
    muzz_end_run(MUZZ_OUTCOME_LIMIT, 0, "more than a billion releases of locks and atomics");
  muzz_note_race_memory(SEGMENT_GROUP * sizeof(uint32_t));
}

static inline void begin_segment(uint32_t lane) {
  uint32_t segment = (*next_segment)++;
  if (muzz_unlikely((segment - muzz_view.first) % SEGMENT_GROUP == 0)) count_segments(segment);
  ((uint32_t *)SEGMENTS_START)[segment - muzz_view.first] = lane;
  lanes[lane].stamp = (uint64_t)segment << STAMP_SHIFT;
}

/* A thread's own entry in its clock is its latest segment that made an access. So a segment that
 * has made none was not released, and can go on. */
static void end_segment(void) {
  if (muzz_view.clock->times[muzz_view.lane] != muzz_view.stamp) return;
  begin_segment(muzz_view.lane);
  look_from(muzz_current);
}

static void open_lane(struct muzz_thread *thread, uint32_t index) {
  lanes[index] = (struct lane){.now.version = ++versions, .thread = thread};
  thread->lane = index;
  if (index == lane_count) lane_count++;
  begin_segment(index);
}

/* Keeps only the lane's latest segment, in `stamp`, to tell when the lane can be used again. */
static void close_lane(struct lane *lane) {
  lane->stamp = lane->now.times[lane - lanes];
  lane->thread = NULL;
  drop_clock(&lane->now), drop_clock(&lane->fenced), drop_clock(&lane->pending),
      drop_clock(&lane->if_strong);
}

static void begin_watching(void) {
  muzz_empty_pool();
  muzz_empty_shadow();
  muzz_view.first = *next_segment;
  muzz_view.bytes = lane_count = 0;
  /* So much can only have been left by a worker that has ended. */
  if (muzz_shared->control.detector_bytes > KEPT_BYTES) muzz_shared->control.detector_bytes = 0;
  unseen_code = (struct muzz_channel){0};
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    open_lane(muzz_live[i], i);
    widen(&lanes[i].now, i + 1);
  }
  look_from(muzz_current);
  for (int i = 0; i < 4; i++) __muzz_cell_masks[i] = MUZZ_CELLS_BYTES - 8 + (1 << i) - 1;
}

/* From now on instrumented code looks only at the first cells, which have to be empty. */
static void stop_watching(void) {
  __muzz_watching = 0;
  __builtin_memset(__muzz_cell_masks, 0, sizeof __muzz_cell_masks);
  for (int writes = 0; writes < 2; writes++)
    __builtin_memset((void *)MUZZ_CELLS(writes), 0, MUZZ_CELLS_OF_A_TEST * sizeof(uint64_t));
}

static void learn(const struct muzz_clock *from) {
  join(muzz_view.clock, from);
  muzz_view.clock->version = ++versions;
}

/* A thread that keeps using the same locks and atomics learns nothing from them, and changes only
 * its own lane in them. So neither takes longer with more threads. */
static bool is_known(const struct muzz_channel *channel) {
  return channel->known_to == muzz_current->number + 1;
}

static inline void learn_from(struct muzz_channel *channel) {
  if (is_known(channel)) return;
  learn(&channel->released);
  channel->known_to = muzz_current->number + 1;
}

static inline void pass_on(struct muzz_clock *into, const struct muzz_clock *from) {
  if (from != muzz_view.clock) return join(into, from);
  if (into->version == from->version) {
    into->times[muzz_view.lane] = from->times[muzz_view.lane];
  } else {
    join(into, from);
    into->version = from->version;
  }
}

static inline void add_to(struct muzz_channel *channel, const struct muzz_clock *from) {
  pass_on(&channel->released, from);
  if (!is_known(channel)) channel->known_to = 0;
}

static inline void acquire(struct muzz_channel *channel) {
  learn_from(channel);
  if (muzz_unlikely(proving)) join(&own_lane()->if_strong, &channel->if_strong);
}

static void release_if_strong(struct muzz_channel *channel) {
  join(&channel->if_strong, &own_lane()->if_strong);
  join(&channel->if_strong, muzz_view.clock);
}

static void release(struct muzz_channel *channel) {
  add_to(channel, muzz_view.clock);
  if (muzz_unlikely(proving)) release_if_strong(channel);
  end_segment();
}

static struct muzz_channel *channel_at(const void *address, uint32_t size);

__attribute__((noinline)) static void catch_up(void) {
  const void *mutex = put_off;
  put_off = NULL;
  if (mutex) {
    __muzz_watching = ticket();
    release(channel_at(mutex, 1));
  }
  if (!proving || !__muzz_unseen) return;
  acquire(&unseen_code);
  release(&unseen_code);
}

static bool is_behind(void) { return put_off || muzz_unlikely(proving && __muzz_unseen); }

/* Only one thread runs at a time, so it is soon enough to do this when we next get control. */
void muzz_catch_up(void) {
  if (is_behind()) catch_up();
}

void muzz_leave_unseen_code(void) {
  muzz_catch_up();
  __muzz_unseen = false;
}

void muzz_use_segment(void) {
  muzz_catch_up();
  muzz_note_use();
}

/* Whether the lane's thread is gone, and all that it did happens before the current thread. */
static bool is_past(uint32_t lane) {
  return !lanes[lane].thread && lanes[lane].stamp <= stamp_in(muzz_view.clock, lane);
}

void muzz_order_creation(struct muzz_thread *child) {
  if (!(muzz_flags & MUZZ_RUN_CHECK)) return;
  if (!__muzz_watching) begin_watching();
  muzz_catch_up();
  /* A thread that comes wholly after another can be taken for its continuation. */
  uint32_t index = 0;
  while (index < lane_count && !is_past(index)) index++;
  open_lane(child, index);
  join(&lanes[index].now, muzz_view.clock);
  widen(&lanes[index].now, index + 1);
  join(&lanes[index].if_strong, &own_lane()->if_strong);
  end_segment();
}

void muzz_order_start(void) {}

void muzz_order_end(void) {
  if (__muzz_watching) muzz_catch_up();
}

void muzz_order_join(struct muzz_thread *thread) {
  /* It has no lane if it ended before the run began. */
  if (!__muzz_watching || thread->lane >= lane_count || lanes[thread->lane].thread != thread)
    return;
  muzz_catch_up();
  struct lane *lane = &lanes[thread->lane];
  learn(&lane->now);
  join(&own_lane()->if_strong, &lane->if_strong);
  close_lane(lane);
  if (muzz_live_count > 1) return;
  for (uint32_t i = 0; i < lane_count; i++)
    if (i != muzz_view.lane && !is_past(i)) return;
  stop_watching();
}

void muzz_order_switch(const struct muzz_thread *next) {
  muzz_current->range_site = __muzz_range_site;
  __muzz_range_site = next->range_site;
  if (!__muzz_watching) return;
  muzz_catch_up();
  muzz_current->is_in_unseen_code = __muzz_unseen;
  __muzz_unseen = next->is_in_unseen_code;
  if (muzz_current->state == MUZZ_ENDED && muzz_current->detached) close_lane(own_lane());
  look_from(next);
}

void muzz_race_ignore(int change) {
  if (__muzz_watching) muzz_catch_up();
  muzz_current->unchecked += change;
  if (__muzz_watching) look_from(muzz_current);
}

/* ---- Locks and atomics ---- */

static inline struct muzz_channel *find_channel(const void *address) {
  struct muzz_channel **list = muzz_channels_at(address, false), *channel = list ? *list : NULL;
  while (channel && channel->address != address) channel = channel->next;
  return channel;
}

__attribute__((noinline)) static struct muzz_channel *add_channel(const void *address) {
  struct muzz_channel **list = muzz_channels_at(address, true);
  struct muzz_channel *channel = muzz_pool_take(sizeof *channel);
  *channel = (struct muzz_channel){.next = *list, .address = address};
  return *list = channel;
}

static inline struct muzz_channel *channel_at(const void *address, uint32_t size) {
  struct muzz_channel *channel = find_channel(address) ?: add_channel(address);
  channel->size = size;
  return channel;
}

static void drop_head(struct muzz_head *head) {
  drop_clock(&head->released);
  muzz_pool_give(head, sizeof *head);
}

void muzz_drop_channels(struct muzz_channel *channel) {
  for (struct muzz_channel *next; channel; channel = next) {
    next = channel->next;
    for (struct muzz_head *head; (head = channel->heads); drop_head(head))
      channel->heads = head->next;
    drop_clock(&channel->released), drop_clock(&channel->if_strong);
    muzz_pool_give(channel, sizeof *channel);
  }
}

void muzz_order_acquire(const void *object) {
  if (!__muzz_watching) return;
  muzz_catch_up();
  muzz_view.work += ORDER_COST;
  struct muzz_channel *channel = find_channel(object);
  if (channel) acquire(channel);
}

void muzz_order_release(const void *object) {
  if (!__muzz_watching) return;
  muzz_catch_up();
  release(channel_at(object, 1));
}

/* A loop often takes the mutex again at once. Then the next release covers all that this one would,
 * and the segment can go on, with no need to check its accesses again. So the release is put off,
 * and any access meanwhile is made to come here first. */
__attribute__((always_inline)) void muzz_release_mutex(const void *mutex) {
  if (!__muzz_watching || muzz_view.touched != mutex || is_behind())
    return muzz_order_release(mutex);
  put_off = mutex;
  __muzz_watching = MUZZ_SUSPENDED;
}

__attribute__((always_inline)) bool muzz_retake_mutex(const void *mutex) {
  if (put_off != mutex || muzz_view.touched != mutex || (proving && __muzz_unseen)) return false;
  put_off = NULL;
  muzz_view.work += ORDER_COST;
  __muzz_watching = ticket();
  return true;
}

bool muzz_has_touched(const void *lock) { return muzz_view.touched == lock && !put_off; }

static uint32_t number_link(struct link link) {
  if (!links) links = muzz_allocate(MAX_LINKS * sizeof *links);
  for (uint32_t i = 1; i <= link_count; i++)
    if (links[i].store_site == link.store_site && links[i].load_site == link.load_site &&
        links[i].lane == link.lane && links[i].reader == link.reader)
      return links[i] = link, i;
  link_count += link_count + 1 < MAX_LINKS;
  links[link_count] = link;
  return link_count;
}

static void read_if_strong(uint32_t site, const struct muzz_channel *channel, uint32_t flags) {
  struct muzz_clock *own = &own_lane()->if_strong;
  widen(own, channel->if_strong.width);
  for (uint32_t lane = 0; lane < channel->if_strong.width; lane++) {
    uint64_t time = channel->if_strong.times[lane], stamp = time & ~BELOW_STAMP;
    if (stamp <= stamp_in(own, lane) || stamp <= stamp_in(muzz_view.clock, lane)) continue;
    /* An entry that names a link already came to the storing thread through that link. */
    if (time == stamp)
      time |= number_link((struct link){channel->store_site, site, lane, muzz_view.lane,
                                        stamp_in(&channel->released, lane),
                                        flags & MUZZ_ATOMIC_ACQUIRES});
    own->times[lane] = time;
  }
}

const struct muzz_weak_link *muzz_weak_link_from(uint64_t stamped) {
  const struct muzz_clock *own = &own_lane()->if_strong;
  uint32_t lane = muzz_lane_of(stamped);
  if (stamp_in(own, lane) < (stamped & ~BELOW_STAMP)) return NULL;
  if (!(own->times[lane] & BELOW_STAMP)) return NULL;
  const struct link *link = &links[own->times[lane] & BELOW_STAMP];
  bool is_released = link->released >= (stamped & ~BELOW_STAMP);
  static struct muzz_weak_link found;
  found = (struct muzz_weak_link){link->store_site, link->load_site, !is_released,
                                  is_released || !link->is_acquired};
  return &found;
}

void muzz_order_read(uint32_t site, const void *address, uint32_t size, uint32_t flags) {
  muzz_view.work += ORDER_COST;
  struct muzz_channel **list = muzz_channels_at(address, false);
  /* One load may read what several narrower stores wrote, as in libstdc++'s shared_ptr. */
  for (struct muzz_channel *channel = list ? *list : NULL; channel; channel = channel->next) {
    const char *start = channel->address;
    if (start >= (const char *)address + size || start + channel->size <= (const char *)address)
      continue;
    if (flags & MUZZ_ATOMIC_ACQUIRES)
      learn_from(channel);
    else if (!is_known(channel))
      join(&own_lane()->pending, &channel->released);
    /* An update whose result goes unused, as of a statistic, cannot be meant to order anything. */
    if (muzz_unlikely(proving) && !(flags & MUZZ_ATOMIC_BLIND))
      read_if_strong(site, channel, flags);
  }
}

/* Finds the current thread's head. A store, unlike an update, drops those of the other threads. */
static struct muzz_head *own_head(struct muzz_channel *channel, bool drops_others) {
  struct muzz_head *own = NULL;
  for (struct muzz_head **link = &channel->heads, *head; (head = *link);) {
    if (head->thread == muzz_current->number) own = head;
    if (head == own || !drops_others) {
      link = &head->next;
    } else {
      *link = head->next;
      drop_head(head);
    }
  }
  return own;
}

void muzz_order_write(uint32_t site, const void *address, uint32_t size, uint32_t flags) {
  muzz_view.work += ORDER_COST;
  bool stores = !(flags & MUZZ_ATOMIC_READS), releases = flags & MUZZ_ATOMIC_RELEASES;
  const struct muzz_clock *released = releases ? muzz_view.clock : &own_lane()->fenced;
  if (!stores && !released->width && !proving) return;
  struct muzz_channel *channel = channel_at(address, size);
  struct muzz_head *head = own_head(channel, stores);
  if (!head && released->width) {
    head = muzz_pool_take(sizeof *head);
    *head = (struct muzz_head){.next = channel->heads, .thread = muzz_current->number};
    channel->heads = head;
  }
  if (stores) {
    clear_clock(&channel->released), clear_clock(&channel->if_strong);
    channel->known_to = muzz_current->number + 1;
  }
  if (head) {
    pass_on(&head->released, released);
    add_to(channel, stores ? &head->released : released);
  }
  if (muzz_unlikely(proving)) {
    channel->store_site = site;
    release_if_strong(channel);
  }
  if (releases || proving) end_segment();
}

void muzz_race_fence(uint32_t flags) {
  if (!__muzz_watching) return;
  muzz_leave_unseen_code();
  struct lane *lane = own_lane();
  if (flags & MUZZ_ATOMIC_ACQUIRES) learn(&lane->pending);
  for (uint32_t i = 1; flags & MUZZ_ATOMIC_ACQUIRES && i <= link_count; i++)
    links[i].is_acquired |= links[i].reader == muzz_view.lane;
  if (!(flags & MUZZ_ATOMIC_RELEASES)) return;
  join(&lane->fenced, &lane->now);
  end_segment();
}

/* ---- Runs ---- */

void muzz_prepare_races(void) {
  muzz_reserve(MUZZ_RACES_START, MUZZ_RACES_BYTES);
  next_segment = muzz_lasting(sizeof *next_segment);
  *next_segment = 1;
}

void muzz_begin_races(void) {
  proving = muzz_flags & MUZZ_RUN_PROVE;
  if (muzz_live_count > 1) begin_watching();
}

uint64_t muzz_race_bytes(void) { return muzz_view.bytes; }

void muzz_end_races(void) {
  muzz_result->cost += muzz_view.work;
  if (!muzz_is_in_doubt()) muzz_result->flags |= MUZZ_RESULT_RACE_CHECKED;
  if (__muzz_watching) stop_watching();
  if (muzz_likely(muzz_view.bytes <= KEPT_BYTES)) return;
  muzz_syscall(SYS_madvise, MUZZ_RACES_START, MUZZ_RACES_BYTES, MADV_DONTNEED);
  muzz_shared->control.detector_bytes = 0;
}
#endif
