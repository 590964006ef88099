// Reduces an image to a palette with libimagequant, which uses OpenMP on images of over 3,000
// pixels. Input: RGBA pixels, repeated to fill the image.
#include <libimagequant.h>
#include <omp.h>
#include <stddef.h>
#include <stdint.h>

enum { SIDE = 56, PIXELS = SIDE * SIDE, COLORS = 8, FASTEST = 10 };

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  // The default is a thread a core, which would be one thread for a fuzzer pinned to a core.
  omp_set_num_threads(2);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  uint8_t rgba[4 * PIXELS], indexed[PIXELS];
  for (size_t i = 0; i < sizeof rgba; i++) rgba[i] = data[i % size];

  liq_attr *settings = liq_attr_create();
  liq_set_max_colors(settings, COLORS);
  liq_set_speed(settings, FASTEST);
  liq_image *image = liq_image_create_rgba(settings, rgba, SIDE, SIDE, 0);
  liq_result *result;
  if (liq_image_quantize(image, settings, &result) == LIQ_OK) {
    liq_set_dithering_level(result, 0);
    liq_write_remapped_image(result, image, indexed, sizeof indexed);
    liq_result_destroy(result);
  }
  liq_image_destroy(image);
  liq_attr_destroy(settings);
  return 0;
}
