// Streams records through htslib's threaded writer, and gives up at the first error.
// Input: a byte that says whether the disk is full, then the start of each record.
// With NEVER_FULL no write fails by itself, which leaves that to --inject.
#include <htslib/bgzf.h>
#include <htslib/hts_log.h>
#include <stdint.h>
#include <string.h>

// A record is larger than the file's buffer, and there are more than the writer's queues hold,
// so that a full disk is noticed while records are still being produced.
enum { THREADS = 2, RECORD_SIZE = 5000, RECORDS = 24 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0 || size > RECORD_SIZE) return 0;
  hts_set_log_level(HTS_LOG_OFF);
  uint8_t record[RECORD_SIZE] = {0};
  memcpy(record, data + 1, size - 1);

#ifdef NEVER_FULL
  BGZF *stream = bgzf_open("/dev/null", "w0");
#else
  BGZF *stream = bgzf_open(data[0] & 1 ? "/dev/full" : "/dev/null", "w0");
#endif
  if (!stream) return 0;
  if (bgzf_mt(stream, THREADS, 0) == 0) {
    for (int i = 0; i < RECORDS; i++) {
      if (bgzf_write(stream, record, sizeof record) < 0) break;
      if (bgzf_flush_try(stream, BGZF_BLOCK_SIZE) < 0) break; // One record a block.
    }
  }
  bgzf_close(stream);
  return 0;
}
