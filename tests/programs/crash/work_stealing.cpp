// The owner of a work-stealing deque takes the last task without competing for it, so a thief can
// run the same task.
// preemptions: 1
// runs: 102
#include <atomic>
#include <cassert>
#include <thread>

constexpr int TASKS = 12;
static std::atomic<int> top{0}, bottom{TASKS}, times_run[TASKS];

static bool run_own_task() {
  int last = --bottom, first = top;
  if (first < last) {
    times_run[last]++;
    return true;
  }
#ifdef FIXED
  if (first == last && top.compare_exchange_strong(first, first + 1)) times_run[last]++;
#else
  if (first == last) times_run[last]++;
#endif
  return false;
}

static void steal_task() {
  int first = top;
  if (first < bottom && top.compare_exchange_strong(first, first + 1)) times_run[first]++;
}

int main() {
  std::thread owner([] {
    while (run_own_task()) continue;
  });
  std::thread thief(steal_task);
  owner.join();
  thief.join();
  for (std::atomic<int> &count : times_run) assert(count == 1);
}
