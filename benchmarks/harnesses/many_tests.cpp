// As many GoogleTest cases as the variable TESTS says. Every tenth starts threads, and all pass.
#include <gtest/gtest.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

namespace {

void sum_through_queue(int count) {
  std::mutex lock;
  std::condition_variable filled;
  std::deque<int> queue;
  int sum = 0;
  std::thread consumer([&] {
    for (int i = 0; i < count; i++) {
      std::unique_lock held(lock);
      filled.wait(held, [&] { return !queue.empty(); });
      sum += queue.front();
      queue.pop_front();
    }
  });
  for (int i = 1; i <= count; i++) {
    std::lock_guard held(lock);
    queue.push_back(i);
    filled.notify_one();
  }
  consumer.join();
  EXPECT_EQ(sum, count * (count + 1) / 2);
}

struct Numbered : testing::Test {
  explicit Numbered(int number) : number(number) {}

  void TestBody() override {
    if (number % 10 == 0) return sum_through_queue(2 + number % 3);
    EXPECT_EQ(std::stoi(std::to_string(number)), number);
  }

  int number;
};

// Before main, as the TEST macro does it.
const bool registered = [] {
  for (int i = 0, count = std::atoi(std::getenv("TESTS")); i < count; i++) {
    std::string suite = "Suite" + std::to_string(i / 20), name = "Case" + std::to_string(i);
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [i] { return new Numbered(i); });
  }
  return true;
}();

} // namespace
