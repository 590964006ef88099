// The first byte of the input picks a line. Each but the last has undefined behaviour.
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include <sstream>

struct Animal {
  virtual ~Animal() = default;
};
struct Named {
  virtual ~Named() = default;
};
struct Cat : Named, Animal {};
struct Kitten : Cat {};
struct Dog : Animal {
  int tricks = 0;
};

static volatile int sink, one = 1;
static int table[4][4];

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Kitten kitten;
  Animal *volatile animal = &kitten;
  if (!size) return 0;
  switch (data[0]) {
  case 1: sink = INT_MAX - 1 + one + one; break;
  case 2: sink = one << 32 * one; break;
  case 3: sink = table[1][4 * one]; break;
  case 4: sink = *(int *)((char *)table + one); break;
  case 5: sink = (long)static_cast<Dog *>(animal); break;
  case 6: __builtin_unreachable();
  default: std::stringstream() << static_cast<Cat *>(animal);
  }
  return 0;
}
