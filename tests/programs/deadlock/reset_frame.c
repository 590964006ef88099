// A stream's RESET frame makes the decoder stop without a signal. That strands the reader if it
// is already waiting.
// preemptions: 0
// runs: 493
// flags: -fsanitize=fuzzer
// input: b"STRM\x07\xef\xbe"
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { RESET = 7, RESET_CODE = 0xbeef, FRAME = 3 };

struct stream {
  const uint8_t *next, *end;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  int frames, closed;
};

static void *decode(void *argument) {
  struct stream *stream = argument;
  int reset = 0;
  for (; !reset && stream->end - stream->next >= FRAME; stream->next += FRAME) {
    uint16_t payload;
    memcpy(&payload, stream->next + 1, sizeof payload);
    if (stream->next[0] == RESET)
      reset = payload == RESET_CODE;
    else
      stream->frames++;
  }
  pthread_mutex_lock(&stream->lock);
  stream->closed = 1;
#ifdef FIXED
  pthread_cond_signal(&stream->changed);
#else
  if (!reset) pthread_cond_signal(&stream->changed);
#endif
  pthread_mutex_unlock(&stream->lock);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 4 || size > 64 || memcmp(data, "STRM", 4) != 0) return 0;
  struct stream stream = {data + 4, data + size, PTHREAD_MUTEX_INITIALIZER,
                          PTHREAD_COND_INITIALIZER};
  pthread_t decoder;
  pthread_create(&decoder, NULL, decode, &stream);
  pthread_mutex_lock(&stream.lock);
  while (!stream.closed) pthread_cond_wait(&stream.changed, &stream.lock);
  pthread_mutex_unlock(&stream.lock);
  pthread_join(decoder, NULL);
  return 0;
}
