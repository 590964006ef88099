// A lookup under a shared lock also stamps the entry with its time of use.
// preemptions: 1
// runs: 9
// flags: -std=c++17
#include <mutex>
#include <shared_mutex>
#include <thread>

struct Directory {
  void look_up(int now) {
#ifdef FIXED
    std::unique_lock guard(mutex);
#else
    std::shared_lock guard(mutex);
#endif
    last_used = now;
  }

  std::shared_mutex mutex;
  int last_used = 0;
};

int main() {
  Directory directory;
  std::thread first(&Directory::look_up, &directory, 1), second(&Directory::look_up, &directory, 2);
  first.join();
  second.join();
}
