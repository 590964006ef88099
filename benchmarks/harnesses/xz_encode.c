// A round trip through liblzma's threaded encoder. Input: the data.
#include <assert.h>
#include <lzma.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK_SIZE = 64, LONGEST_INPUT = 512, CAPACITY = 4096 };

static size_t encode(const uint8_t *data, size_t size, uint8_t *packed) {
  lzma_options_lzma options;
  lzma_lzma_preset(&options, 0);
  options.dict_size = LZMA_DICT_SIZE_MIN;
  lzma_filter filters[] = {{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL}};
  lzma_mt threading = {
      .threads = 2, .block_size = BLOCK_SIZE, .filters = filters, .check = LZMA_CHECK_CRC32};

  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_ret status = lzma_stream_encoder_mt(&stream, &threading);
  stream.next_in = data, stream.avail_in = size;
  stream.next_out = packed, stream.avail_out = CAPACITY;
  while (status == LZMA_OK) status = lzma_code(&stream, LZMA_FINISH);
  assert(status == LZMA_STREAM_END);
  size_t packed_size = stream.total_out;
  lzma_end(&stream);
  return packed_size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0 || size > LONGEST_INPUT) return 0;
  uint8_t packed[CAPACITY], unpacked[LONGEST_INPUT];
  size_t packed_size = encode(data, size, packed), consumed = 0, produced = 0;
  uint64_t memory_limit = UINT64_MAX;
  lzma_ret status = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &consumed,
                                              packed_size, unpacked, &produced, sizeof unpacked);
  assert(status == LZMA_OK && produced == size && memcmp(data, unpacked, size) == 0);
  return 0;
}
