// Eight philosophers each take the left fork first. The cycle needs all eight at the table.
// preemptions: 1
// runs: 3
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

constexpr int SEATS = 8;
static std::mutex forks[SEATS];

static void dine(int seat) {
  int first = seat, second = (seat + 1) % SEATS;
#ifdef FIXED
  if (second < first) std::swap(first, second);
#endif
  std::lock_guard<std::mutex> one(forks[first]);
  std::lock_guard<std::mutex> other(forks[second]);
}

int main() {
  std::vector<std::thread> philosophers;
  for (int seat = 0; seat < SEATS; seat++) philosophers.emplace_back(dine, seat);
  for (std::thread &philosopher : philosophers) philosopher.join();
}
