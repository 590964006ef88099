/* Atomic operations that pass over the newest store, as weak memory allows.
 *
 * A location's channel holds what its newest store released. An older store keeps a copy of the
 * channel as it was, and an operation on that store runs with the copy in the channel's place. */
#include "older.h"

#ifdef MUZZ_FAST
#include "vector_clock.h"

static struct muzz_channel *copy_channel(const struct muzz_channel *channel) {
  if (!channel) return NULL;
  struct muzz_channel *copy = muzz_pool_take(sizeof *copy);
  *copy =
      (struct muzz_channel){.address = channel->address,
                            .size = channel->size,
                            .store_site = channel->store_site,
                            .released = copy_of(&channel->released, channel->released.width),
                            .if_strong = copy_of(&channel->if_strong, channel->if_strong.width)};
  return copy;
}

/* Once watching has begun anew, the copy's memory is gone, and all that it holds is ordered. */
static struct muzz_channel *channel_in(const struct muzz_saved_order *saved) {
  return saved->first == muzz_view.first ? saved->channel : NULL;
}

void muzz_save_order(struct muzz_saved_order *saved, const void *address) {
  struct muzz_channel **list = __muzz_watching ? muzz_channels_at(address, false) : NULL;
  const struct muzz_channel *channel = list ? *list : NULL;
  while (channel && channel->address != address) channel = channel->next;
  *saved = (struct muzz_saved_order){copy_channel(channel), muzz_view.first};
}

void muzz_drop_order(const struct muzz_saved_order *saved) {
  muzz_drop_channels(channel_in(saved));
}

void muzz_race_older(uint32_t site, const void *address, uint32_t size, uint32_t flags,
                     const struct muzz_saved_order *seen, struct muzz_saved_order *written) {
  if (!__muzz_watching) return;
  struct muzz_channel **list = muzz_channels_at(address, true), *newest = *list;
  *list = copy_channel(channel_in(seen));
  muzz_race_atomic(site, address, size, flags);
  list = muzz_channels_at(address, true); /* That may have moved it. */
  if (written)
    *written = (struct muzz_saved_order){*list, muzz_view.first};
  else
    muzz_drop_channels(*list);
  *list = newest;
}
#else
#pragma clang diagnostic ignored "-Wunused-parameter"

void muzz_save_order(struct muzz_saved_order *saved, const void *address) {}
void muzz_drop_order(const struct muzz_saved_order *saved) {}

void muzz_race_older(uint32_t site, const void *address, uint32_t size, uint32_t flags,
                     const struct muzz_saved_order *seen, struct muzz_saved_order *written) {
  muzz_race_atomic(site, address, size, flags);
}
#endif
