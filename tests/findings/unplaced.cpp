// Failures whose stacks have no line that tells them apart. The input picks one.
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

static std::thread forgotten;
static std::vector<std::thread> crowd;
void (*volatile unset)();

[[gnu::noinline]] void shielded(void (*task)()) noexcept { task(); }

int main() {
  int letter = getchar();
  if (letter == 'a') forgotten = std::thread([] {});
  if (letter == 'b') crowd.emplace_back([] {});
  if (letter == 'c') std::thread(unset).join();
  if (letter == 'd') shielded([] { throw std::runtime_error("d"); });
  if (letter == 'e') shielded([] { throw std::logic_error("e"); });
  if (letter == 'f') std::thread([] { while (!unset) {} }).join();
  if (letter == 'g') std::thread([] { while (!unset) {} }).join();
}
