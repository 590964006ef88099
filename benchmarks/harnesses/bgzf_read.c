// Reads a BGZF stream with htslib's threaded reader. Input: the stream.
// -DSET_CACHE also asks for a block cache, and -DREWIND reads a complete stream twice.
#include <htslib/bgzf.h>
#include <htslib/hfile.h>
#include <htslib/hts_log.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, LONGEST_INPUT = 4096 };

static int read_to_end(BGZF *stream) {
  char buffer[4096];
  ssize_t got;
  while ((got = bgzf_read(stream, buffer, sizeof buffer)) > 0) continue;
  return got == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0 || size > LONGEST_INPUT) return 0;
  hts_set_log_level(HTS_LOG_OFF);
  // The file owns its buffer.
  hFILE *file = hopen("mem:", "r:", memcpy(malloc(size), data, size), size);
  if (!file) abort();
  BGZF *stream = bgzf_hopen(file, "r");
  if (!stream) {
    hclose_abruptly(file);
    return 0;
  }
  if (bgzf_mt(stream, THREADS, 0) == 0) {
#ifdef SET_CACHE
    bgzf_set_cache_size(stream, 1 << 20);
#endif
#ifdef REWIND
    if (read_to_end(stream) && bgzf_seek(stream, 0, SEEK_SET) == 0 && bgzf_check_EOF(stream) == 1)
      read_to_end(stream);
#else
    read_to_end(stream);
#endif
  }
  bgzf_close(stream);
  return 0;
}
