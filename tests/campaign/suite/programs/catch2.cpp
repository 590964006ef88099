#include "counter.h"

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

TEST_CASE("Plain") { CHECK(1 + 1 == 2); }

TEST_CASE("Safe, with [odd] *signs*", "[threads]") { CHECK(count_twice(add_safely) == 2); }

TEST_CASE("Broken") {
  INFO("one too many");
  CHECK(count_twice(add_safely) == 3); // first
  CHECK(count_twice(add_safely) == 4); // second
}

TEST_CASE("Flaky") {
  SECTION("of two threads") {
    REQUIRE(count_twice(add_in_two_steps) == 2); // flaky
  }
}

TEST_CASE("Throws") { throw 7; }

TEST_CASE("Off", "[.]") { FAIL(); }

TEST_CASE("Expected", "[!shouldfail]") { CHECK(count_twice(add_safely) == 5); }

TEST_CASE("# A name that is so long that a listing for people to read has to wrap it onto a second line") {
  CHECK_NOFAIL(1 == 2);
}

#ifdef SKIP
TEST_CASE("Skipped") { SKIP("not today"); }
#endif
