// Failures whose stacks have no line that tells them apart, or end in the library's code. The input
// picks one, and an argument the race.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

static std::thread forgotten;
static std::vector<std::thread> crowd;
void (*volatile unset)();

[[gnu::noinline]] void shielded(void (*task)()) noexcept { task(); }

static void count(std::map<int, int> &counts, int key) { counts[key]++; }

int main(int argc, char **) {
  int letter = argc > 1 ? 0 : getchar();
  if (argc > 1) {
    std::map<int, int> counts;
    std::thread other(count, std::ref(counts), 1);
    count(counts, 2);
    other.join();
  }
  if (letter == 'a') forgotten = std::thread([] {});
  if (letter == 'b') crowd.emplace_back([] {});
  if (letter == 'c') std::thread(unset).join();
  if (letter == 'd') shielded([] { throw std::runtime_error("d"); });
  if (letter == 'e') shielded([] { throw std::logic_error("e"); });
  if (letter == 'f') std::thread([] { while (!unset) {} }).join();
  if (letter == 'g') std::thread([] { while (!unset) {} }).join();
}
