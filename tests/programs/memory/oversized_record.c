// A well-formed record longer than the shared scratch buffer makes the parser replace it, while the
// checksummer may still hold the old one.
// preemptions: 1
// runs: 267
// flags: -fsanitize=fuzzer
// input: b"RC\x18\x00abcdefghijklmnopqrstuvwx"
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER = 4, FIRST_CAPACITY = 16 };

struct parser {
  pthread_mutex_t lock;
  uint8_t *scratch, checksum;
  uint16_t length;
};

static void *reserve(void *argument) {
  struct parser *parser = argument;
  pthread_mutex_lock(&parser->lock);
  if (parser->length > FIRST_CAPACITY) {
    free(parser->scratch);
    parser->scratch = calloc(1, parser->length);
  }
  pthread_mutex_unlock(&parser->lock);
  return NULL;
}

static void *checksum(void *argument) {
  struct parser *parser = argument;
  pthread_mutex_lock(&parser->lock);
  uint8_t *bytes = parser->scratch;
#ifdef FIXED
  parser->checksum = bytes[0] ^ bytes[1];
  pthread_mutex_unlock(&parser->lock);
#else
  pthread_mutex_unlock(&parser->lock);
  parser->checksum = bytes[0] ^ bytes[1];
#endif
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < HEADER || data[0] != 'R' || data[1] != 'C') return 0;
  struct parser parser = {.lock = PTHREAD_MUTEX_INITIALIZER};
  memcpy(&parser.length, data + 2, sizeof parser.length);
  if (parser.length != size - HEADER) return 0;
  parser.scratch = calloc(1, FIRST_CAPACITY);
  pthread_t reserver, checksummer;
  pthread_create(&reserver, NULL, reserve, &parser);
  pthread_create(&checksummer, NULL, checksum, &parser);
  pthread_join(reserver, NULL);
  pthread_join(checksummer, NULL);
  free(parser.scratch);
  return 0;
}
