// The last thread to reach a spinning barrier lets the others go before it resets the count. One
// that reaches the next round first has its arrival wiped out, or is taken for a fourth thread.
// preemptions: 1
#include <atomic>
#include <cassert>
#include <thread>
#include <vector>

constexpr int threads = 3, rounds = 2;
static std::atomic<int> arrived, generation;

static void wait_for_all() {
  int current = generation.load();
  int position = arrived.fetch_add(1) + 1;
  assert(position <= threads);
  if (position < threads) {
    while (generation.load() == current) std::this_thread::yield();
    return;
  }
#ifdef FIXED
  arrived.store(0);
  generation.store(current + 1);
#else
  generation.store(current + 1);
  arrived.store(0);
#endif
}

int main() {
  std::vector<std::thread> team;
  for (int i = 0; i < threads; i++)
    team.emplace_back([] {
      for (int round = 0; round < rounds; round++) wait_for_all();
    });
  for (auto &member : team) member.join();
}
