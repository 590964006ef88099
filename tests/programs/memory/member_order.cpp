// Members die in reverse order, so the histogram is freed before the thread that fills it is
// joined.
// preemptions: 0
// runs: 11
#include <atomic>
#include <thread>
#include <vector>

struct JoiningThread {
  ~JoiningThread() { thread.join(); }
  std::thread thread;
};

class Profiler {
public:
  Profiler() : histogram(16) {
    sampler.thread = std::thread([buckets = histogram.data()] { buckets[3]++; });
  }

private:
#ifdef FIXED
  std::vector<std::atomic<int>> histogram;
  JoiningThread sampler;
#else
  JoiningThread sampler;
  std::vector<std::atomic<int>> histogram;
#endif
};

int main() { Profiler profiler; }
