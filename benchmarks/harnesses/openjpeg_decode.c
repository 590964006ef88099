// Decodes a JPEG 2000 codestream with OpenJPEG on two threads. Input: the codestream.
#include <openjpeg.h>
#include <stdint.h>
#include <string.h>

enum { THREADS = 2, BUFFER_SIZE = 1024, LONGEST_SIDE = 256, MOST_COMPONENTS = 4 };

struct reader {
  const uint8_t *data;
  size_t size, position;
};

static OPJ_SIZE_T read_bytes(void *buffer, OPJ_SIZE_T count, void *context) {
  struct reader *reader = context;
  if (reader->position >= reader->size) return (OPJ_SIZE_T)-1;
  if (count > reader->size - reader->position) count = reader->size - reader->position;
  memcpy(buffer, reader->data + reader->position, count);
  reader->position += count;
  return count;
}

static OPJ_OFF_T skip_bytes(OPJ_OFF_T count, void *context) {
  ((struct reader *)context)->position += count;
  return count;
}

static OPJ_BOOL seek_to(OPJ_OFF_T position, void *context) {
  ((struct reader *)context)->position = position;
  return OPJ_TRUE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct reader reader = {data, size, 0};
  opj_stream_t *stream = opj_stream_create(BUFFER_SIZE, OPJ_TRUE);
  opj_stream_set_user_data(stream, &reader, NULL);
  opj_stream_set_user_data_length(stream, size);
  opj_stream_set_read_function(stream, read_bytes);
  opj_stream_set_skip_function(stream, skip_bytes);
  opj_stream_set_seek_function(stream, seek_to);

  opj_codec_t *codec = opj_create_decompress(OPJ_CODEC_J2K);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_setup_decoder(codec, &parameters);
  opj_codec_set_threads(codec, THREADS);

  opj_image_t *image = NULL;
  if (opj_read_header(stream, codec, &image) && image->x1 <= LONGEST_SIDE &&
      image->y1 <= LONGEST_SIDE && image->numcomps <= MOST_COMPONENTS &&
      opj_decode(codec, stream, image))
    opj_end_decompress(codec, stream);
  opj_image_destroy(image);
  opj_destroy_codec(codec);
  opj_stream_destroy(stream);
  return 0;
}
