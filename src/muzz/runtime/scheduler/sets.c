/* Adds threads to the sets and to the list of live ones, and takes them out. */
#include "sets.h"

struct muzz_group muzz_first_group;
struct muzz_thread **muzz_live;
uint32_t muzz_live_count;

static uint32_t live_room;

void muzz_enlist(struct muzz_thread *thread) {
  if (muzz_live_count == live_room) {
    live_room = live_room ? live_room * 8 : 16;
    struct muzz_thread **larger = muzz_allocate(live_room * sizeof(void *));
    muzz_copy(larger, muzz_live, muzz_live_count * sizeof(void *));
    muzz_live = larger;
  }
  muzz_live[muzz_live_count++] = thread;

  struct muzz_group *group = &muzz_first_group;
  for (; !~group->members; group = group->next)
    if (!group->next) group->next = muzz_allocate(sizeof *group);
  int place = __builtin_ctzl(~group->members);
  group->threads[place] = thread;
  thread->group = group;
  thread->bit = 1UL << place;
  thread->set = &group->runnable;
  group->members |= thread->bit;
  group->runnable |= thread->bit;
}

void muzz_delist(struct muzz_thread *thread) {
  thread->state = MUZZ_ENDED;
  thread->group->members &= ~thread->bit;
  *thread->set &= ~thread->bit;
  /* One pass from the end both finds the thread and closes the gap. */
  struct muzz_thread *later = NULL;
  for (uint32_t i = muzz_live_count--; later != thread;) {
    struct muzz_thread *moved = later;
    later = muzz_live[--i];
    muzz_live[i] = moved;
  }
}
