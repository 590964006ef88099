// A packet with a valid checksum can resize a table. The table's size and its storage are replaced
// one after the other, so a reader can pair the old, larger size with the new storage.
// preemptions: 1
// runs: 244
// flags: -fsanitize=fuzzer
// input: b"\x7e\x0f\x71"
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

constexpr int RESIZE = 0x7e, FIRST_SIZE = 16;
std::atomic<int> last_entry;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
  if (length != 3 || data[0] != RESIZE || (data[0] ^ data[1]) != data[2]) return 0;
  int wanted = data[1];
  if (wanted == 0 || wanted >= FIRST_SIZE) return 0;
  auto large = std::make_unique<int[]>(FIRST_SIZE), small = std::make_unique<int[]>(wanted);
  std::atomic<int *> entries{large.get()};
  std::atomic<int> size{FIRST_SIZE};
  std::thread resizer([&] {
    size = wanted;
    entries = small.get();
  });
  std::thread reader([&] {
#ifdef FIXED
    int *table = entries;
    int count = size;
#else
    int count = size;
    int *table = entries;
#endif
    last_entry = table[count - 1];
  });
  resizer.join();
  reader.join();
  return 0;
}
