// An open-addressing set claims a slot with a load and a store. Two threads lose a key only if
// they insert different keys of the same hash at the same time.
// preemptions: 1
// runs: 521
// flags: -fsanitize=fuzzer
// input: b"KEYS\x01\x00\x01\x01"
#include <atomic>
#include <cassert>
#include <cstdint>
#include <cstring>
#include <thread>

class KeySet {
public:
  void insert(int key) {
    for (int slot = key % SLOTS;; slot = (slot + 1) % SLOTS) {
      int found = 0;
#ifdef FIXED
      slots[slot].compare_exchange_strong(found, key);
#else
      found = slots[slot];
      if (found == 0) slots[slot] = key;
#endif
      if (found == 0 || found == key) return;
    }
  }

  bool contains(int key) const {
    int slot = key % SLOTS;
    while (slots[slot] != 0 && slots[slot] != key) slot = (slot + 1) % SLOTS;
    return slots[slot] == key;
  }

private:
  static constexpr int SLOTS = 256;
  std::atomic<int> slots[SLOTS] = {};
};

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 8 || std::memcmp(data, "KEYS", 4) != 0) return 0;
  uint16_t keys[2];
  std::memcpy(keys, data + 4, sizeof keys);
  if (keys[0] == 0 || keys[1] == 0) return 0;
  KeySet set;
  std::thread first(&KeySet::insert, &set, keys[0]), second(&KeySet::insert, &set, keys[1]);
  first.join();
  second.join();
  assert(set.contains(keys[0]) && set.contains(keys[1]));
  return 0;
}
