/* Happens-before order, for the other files of the race detector.
 *
 * A segment is what one thread does between two of its releases. Segments are numbered in the order
 * in which they begin, and the numbers go on rising from run to run. So all that earlier runs left
 * in the shadow is older than `first`, and nothing has to be cleared between runs.
 *
 * Each thread has a lane, which is its index in the vector clocks. A clock holds, for each lane,
 * the latest segment that happens before. */
#pragma once
#include "core.h"
#include "races.h"

/* A stamp is a segment's number in the top bits of a word. Accesses and clocks keep other things
 * below it, and can still be compared as they are. */
#define STAMP_SHIFT 33
#define BELOW_STAMP ((1UL << STAMP_SHIFT) - 1)

/* Parts of the detector's address space, after the cells. Only touched pages take memory. They
 * are staggered for the same reason as the cells are. */
#define RACES_PART(index) (MUZZ_CELLS(2) + (uintptr_t)(index) * ((1UL << 39) + 0x13140))
#define CHUNKS_START RACES_PART(0)
#define CHANGES_START RACES_PART(1)
#define SEGMENTS_START RACES_PART(2)
#define LANES_START RACES_PART(3)
#define POOL_START RACES_PART(4)
/* The pool's pieces are multiples of this many bytes. */
#define POOL_UNIT 32UL

struct muzz_clock {
  uint64_t *times;
  uint32_t width;
  /* A thread's clock gets a new version whenever it may have learnt of other lanes. Any other clock
   * has the version of one that it includes, but for that thread's own lane, or else 0. */
  uint32_t version;
};

/* What has been released to one lock or atomic variable. */
struct muzz_channel {
  struct muzz_channel *next; /* in the same eight bytes */
  const void *address;
  uint32_t size;
  uint32_t store_site;
  struct muzz_clock released;
  uint32_t known_to; /* one more than the number of a thread whose clock includes that, or 0 */
  struct muzz_head *heads;
  struct muzz_clock if_strong; /* see `struct lane` */
};

#pragma GCC visibility push(hidden)

/* The current thread, as each access needs it. */
extern struct muzz_view {
  uint64_t stamp;
  uint32_t ticket; /* equals __muzz_watching, unless accesses need more care than usual */
  uint32_t lane;
  uint32_t first; /* the oldest segment that can still race */
  bool may_widen; /* see cells.h */
  struct muzz_clock *clock;
  const void *touched; /* a lock whose use this segment has noted already */
  uint64_t work;       /* that the checks have added to the run's cost, in about nanoseconds */
  uint64_t bytes;      /* of the detector's memory that are in use */
} muzz_view;

/* The detector's memory must not count against the program's limit. */
static inline void muzz_note_race_memory(size_t more) {
  muzz_view.bytes += more;
  if (muzz_unlikely(muzz_view.bytes > muzz_shared->control.detector_bytes))
    muzz_shared->control.detector_bytes = muzz_view.bytes;
}

static inline uint32_t muzz_lane_of(uint64_t stamped) {
  return ((const uint32_t *)SEGMENTS_START)[(stamped >> STAMP_SHIFT) - muzz_view.first];
}

static inline bool muzz_is_stale(uint64_t stamped) {
  return stamped >> STAMP_SHIFT < muzz_view.first;
}

/* Whether a segment that is not stale happens before the current thread's next step. */
static inline bool muzz_is_before(uint64_t stamped) {
  uint32_t lane = muzz_lane_of(stamped);
  return lane < muzz_view.clock->width && (stamped & ~BELOW_STAMP) <= muzz_view.clock->times[lane];
}

/* The current segment makes an access. */
static inline void muzz_note_use(void) { muzz_view.clock->times[muzz_view.lane] = muzz_view.stamp; }

/* clocks.c */
/* Allows for unseen code, and for an unlock that was put off. It comes before any use of clocks. */
void muzz_catch_up(void);
/* Whether the current segment has noted a use of this lock. */
bool muzz_has_touched(const void *lock);
/* Catches up, and notes that the current segment makes an access. */
void muzz_use_segment(void);
/* The current thread is at one of the program's own accesses, and so is not in unseen code. */
void muzz_leave_unseen_code(void);
void muzz_order_read(uint32_t site, const void *address, uint32_t size, uint32_t flags);
void muzz_order_write(uint32_t site, const void *address, uint32_t size, uint32_t flags);
void muzz_drop_channels(struct muzz_channel *channels);
/* With MUZZ_RUN_PROVE, the link that would have ordered a segment before the current thread, had it
 * been strong enough. Null if there is none. */
const struct muzz_weak_link *muzz_weak_link_from(uint64_t stamped);

/* pool.c. What is taken lasts until it is given back, or until the pool is emptied. */
void *muzz_pool_take(size_t size);
void muzz_pool_give(void *memory, size_t size);
void muzz_empty_pool(void);

/* shadow.c */
void muzz_empty_shadow(void);
/* The channels in the eight bytes around `address`. Without `create` it is null if there are none.
 */
struct muzz_channel **muzz_channels_at(const void *address, bool create);

#pragma GCC visibility pop
