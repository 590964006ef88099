// Data reaches other threads through containers, closures, virtual calls and exceptions.
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct Task {
  virtual ~Task() = default;
  virtual void run() = 0;
};
struct Padding {
  virtual void unused() {}
};
struct Increment : Padding, Task {
  explicit Increment(int &target) : target(target) {}
  void run() override { ++target; } // shared
  int &target;
};

int main() {
  int a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0;
  std::map<std::string, int *> named{{"a name too long to be kept inline", &a}};
  std::list<std::function<void()>> jobs;
  jobs.push_back([&b] { ++b; }); // shared
  std::vector<std::shared_ptr<Task>> tasks{std::make_shared<Increment>(c)};
  std::promise<int *> promise;
  std::once_flag once;
  auto error = std::make_exception_ptr(&e);
  std::thread thread([&, future = promise.get_future()]() mutable {
    ++*named.begin()->second; // shared
    jobs.front()();
    tasks.front()->run();
    ++*future.get(); // shared
    std::call_once(once, [&f] { ++f; }); // shared
    try {
      std::rethrow_exception(error);
    } catch (int *thrown) {
      ++*thrown; // shared
    }
  });
  promise.set_value(&d);
  thread.join();
  std::async(std::launch::async, [&g] { ++g; }).get(); // shared
  return a + b + c + d + e + f + g != 7; // shared
}
