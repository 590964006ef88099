/* The bytes that a socket has received, as a list of chunks in the network's shared memory. */
#include "inet.h"

struct chunk {
  struct chunk *next;
  char bytes[MUZZ_PAGE - sizeof(struct chunk *)];
};
enum { CHUNK_BYTES = sizeof((struct chunk *)0)->bytes };

static struct chunk *new_chunk(void) {
  struct chunk *chunk = os_network->free_chunks;
  if (chunk) {
    os_network->free_chunks = chunk->next;
    return chunk;
  }
  if (os_network->chunks_used == OS_QUEUE_MEMORY / sizeof *chunk)
    os_limit("its sockets held more than 256 MB of data");
  return (struct chunk *)(os_network + 1) + os_network->chunks_used++;
}

void os_enqueue(struct queue *queue, const struct iovec *pieces, size_t size) {
  for (size_t done = 0; size;) {
    if (!queue->size) {
      queue->first = queue->last = new_chunk();
      queue->start = queue->end = 0;
    } else if (queue->end == CHUNK_BYTES) {
      queue->last = queue->last->next = new_chunk();
      queue->end = 0;
    }
    for (; done == pieces->iov_len; pieces++) done = 0;
    size_t part = OS_MIN(OS_MIN(size, pieces->iov_len - done), CHUNK_BYTES - queue->end);
    muzz_copy(queue->last->bytes + queue->end, (char *)pieces->iov_base + done, part);
    queue->end += part, queue->size += part, done += part, size -= part;
  }
}

void os_peek(const struct queue *queue, size_t skip, const struct iovec *pieces, size_t size) {
  const struct chunk *chunk = queue->first;
  for (size_t at = queue->start + skip, done = 0; size;) {
    for (; at >= CHUNK_BYTES; at -= CHUNK_BYTES) chunk = chunk->next;
    for (; done == pieces->iov_len; pieces++) done = 0;
    size_t part = OS_MIN(OS_MIN(size, pieces->iov_len - done), CHUNK_BYTES - at);
    muzz_copy((char *)pieces->iov_base + done, chunk->bytes + at, part);
    at += part, done += part, size -= part;
  }
}

static void free_first(struct queue *queue) {
  struct chunk *chunk = queue->first;
  queue->first = chunk->next;
  chunk->next = os_network->free_chunks;
  os_network->free_chunks = chunk;
}

void os_dequeue(struct queue *queue, size_t size) {
  if (!size) return;
  queue->size -= size;
  for (queue->start += size; queue->start > CHUNK_BYTES; queue->start -= CHUNK_BYTES)
    free_first(queue);
  if (!queue->size) free_first(queue);
}
