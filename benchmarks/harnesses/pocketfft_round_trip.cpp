// A two-dimensional Fourier transform and its inverse on pocketfft's thread pool. Input: the two
// sides, then the samples, repeated to fill the grid. Sides under 32 would keep to one thread.
#include <cassert>
#include <cmath>
#include <complex>
#include <cstdint>
#include <pocketfft_hdronly.h>
#include <vector>

constexpr size_t THREADS = 2, SHORTEST_SIDE = 32, SIDES = 32;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3) return 0;
  size_t rows = SHORTEST_SIDE + data[0] % SIDES, columns = SHORTEST_SIDE + data[1] % SIDES;
  data += 2, size -= 2;

  using Sample = std::complex<double>;
  std::vector<Sample> grid(rows * columns), spectrum(grid.size()), restored(grid.size());
  for (size_t i = 0; i < grid.size(); i++) grid[i] = data[i % size];
  pocketfft::shape_t shape{rows, columns}, axes{0, 1};
  pocketfft::stride_t stride{ptrdiff_t(columns * sizeof(Sample)), sizeof(Sample)};
  pocketfft::c2c(shape, stride, stride, axes, pocketfft::FORWARD, grid.data(), spectrum.data(), 1.0,
                 THREADS);
  pocketfft::c2c(shape, stride, stride, axes, pocketfft::BACKWARD, spectrum.data(), restored.data(),
                 1.0 / grid.size(), THREADS);
  for (size_t i = 0; i < grid.size(); i++) assert(std::norm(restored[i] - grid[i]) < 1e-12);
  return 0;
}
