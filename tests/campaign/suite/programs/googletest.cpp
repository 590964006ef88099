#include "counter.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

TEST(Counter, Plain) { EXPECT_EQ(1 + 1, 2); }

TEST(Counter, Safe) { EXPECT_EQ(count_twice(add_safely), 2); }

TEST(Counter, Broken) {
  EXPECT_EQ(count_twice(add_safely), 3) << "one too many"; // first
  EXPECT_TRUE(count_twice(add_safely) == 4);               // second
}

TEST(Counter, Flaky) {
  ASSERT_EQ(count_twice(add_in_two_steps), 2); // flaky
}

// Its threads outlive the counter, whether an assertion leaves it early or it goes on after one.
static void count_on_heap(bool gives_up) {
  if (!getenv("TEARDOWN")) return;
  auto counter = std::make_unique<Counter>();
  pthread_t threads[2];
  for (auto &thread : threads) pthread_create(&thread, nullptr, add_safely, counter.get());
  ASSERT_FALSE(gives_up); // gives up
  EXPECT_TRUE(gives_up);
  counter.reset();
  for (auto &thread : threads) pthread_join(thread, nullptr);
}

TEST(Teardown, Abandons) { count_on_heap(true), sched_yield(); }
TEST(Teardown, GoesOn) { count_on_heap(false); }

TEST(Counter, Throws) { throw 7; }

TEST(Counter, Skipped) { GTEST_SKIP() << "not today"; }

TEST(Counter, DISABLED_Off) { FAIL(); }

TEST(Counter, Expected) { EXPECT_NONFATAL_FAILURE(EXPECT_EQ(count_twice(add_safely), 5), "5"); }

TEST(CounterDeathTest, Dies) {
  EXPECT_DEATH((fputs("giving up", stderr), abort()), "giving up");
}

static bool opened;
TEST(Ordered, Opens) { opened = true; }
TEST(Ordered, Uses) { EXPECT_TRUE(opened); }

// As many further cases as the variable FILLERS says. They are never run.
static const bool filled = [] {
  for (int i = 0, count = atoi(getenv("FILLERS") ?: "0"); i < count; i++)
    testing::RegisterTest("Fillers", std::to_string(i).c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, []() -> testing::Test * { return nullptr; });
  return true;
}();

struct Sized : testing::TestWithParam<int> {};
TEST_P(Sized, Fits) { EXPECT_LT(GetParam(), 3); }
INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(1, 2));
