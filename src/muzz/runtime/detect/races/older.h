/* What the race detector does for weak memory, in which a load need not see the newest store. */
#pragma once
#include "races.h"

/* What a store that is no longer the newest has released. */
struct muzz_saved_order {
  struct muzz_channel *channel;
  uint32_t first; /* muzz_view's, at the time */
};

#pragma GCC visibility push(hidden)

/* Comes before another store replaces the newest one at `address`. */
void muzz_save_order(struct muzz_saved_order *saved, const void *address);
void muzz_drop_order(const struct muzz_saved_order *saved);
/* As muzz_race_atomic, for one that reads or follows an older store. Its own goes to `written`. */
void muzz_race_older(uint32_t site, const void *address, uint32_t size, uint32_t flags,
                     const struct muzz_saved_order *seen, struct muzz_saved_order *written);

#pragma GCC visibility pop
