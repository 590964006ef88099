// A subject copies its list of observers so as to call them with no lock held. An observer that
// unsubscribes meanwhile is destroyed, and is then called through the copy.
// preemptions: 1
#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

struct Observer {
  std::atomic<int> events{0};
};

#ifdef FIXED
using Handle = std::shared_ptr<Observer>;
static Handle handle(const std::shared_ptr<Observer> &observer) { return observer; }
#else
using Handle = Observer *;
static Handle handle(const std::shared_ptr<Observer> &observer) { return observer.get(); }
#endif

static std::mutex lock;
static std::vector<Handle> observers;

static void notify() {
  std::unique_lock<std::mutex> guard(lock);
  auto copy = observers;
  guard.unlock();
  for (auto &observer : copy) observer->events++;
}

static void watch_briefly() {
  auto observer = std::make_shared<Observer>();
  std::unique_lock<std::mutex> guard(lock);
  observers.push_back(handle(observer));
  guard.unlock();
  notify();
  guard.lock();
  observers.erase(std::find(observers.begin(), observers.end(), handle(observer)));
}

int main() {
  std::thread first(watch_briefly), second(watch_briefly);
  first.join(), second.join();
}
