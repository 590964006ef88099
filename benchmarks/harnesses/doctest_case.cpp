// The smallest test program that has a framework in it.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
#include <thread>

TEST_CASE("a thread's write is seen after the join") {
  int value = 0;
  std::thread([&] { value = 1; }).join();
  CHECK(value == 1);
}
