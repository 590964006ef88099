// Twenty voters each count themselves and then look for a majority with a second read. Two can both
// see exactly the deciding count, and the second `set_value` throws.
// preemptions: 1
#include <atomic>
#include <future>
#include <thread>
#include <vector>

constexpr int VOTERS = 20, MAJORITY = 11;

int main() {
  std::atomic<int> votes{0};
  std::promise<void> elected;
  std::vector<std::thread> voters;
  for (int i = 0; i < VOTERS; i++)
    voters.emplace_back([&] {
#ifdef FIXED
      if (++votes == MAJORITY) elected.set_value();
#else
      votes++;
      if (votes == MAJORITY) elected.set_value();
#endif
    });
  for (std::thread &voter : voters) voter.join();
}
