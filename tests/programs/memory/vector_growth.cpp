// A reference into a vector outlives the lock, and the one push in fifty that makes it grow moves
// it.
// preemptions: 1
// runs: 13
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex mutex;
static std::vector<int> samples;
std::atomic<int> shown;

#ifdef FIXED
static int first_sample() {
#else
static const int &first_sample() {
#endif
  std::lock_guard<std::mutex> guard(mutex);
  return samples.front();
}

static void record(int sample) {
  std::lock_guard<std::mutex> guard(mutex);
  samples.push_back(sample);
}

int main() {
  samples.reserve(40);
  record(0);
  std::thread display([] { shown = first_sample(); });
  std::thread sensor([] {
    for (int sample = 1; sample < 50; sample++) record(sample);
  });
  display.join();
  sensor.join();
}
