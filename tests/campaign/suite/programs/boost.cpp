#include "counter.h"

#define BOOST_TEST_DYN_LINK
#define BOOST_TEST_MODULE counter
#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_CASE(Plain) { BOOST_CHECK(1 + 1 == 2); }

BOOST_AUTO_TEST_SUITE(threads)
BOOST_AUTO_TEST_CASE(Safe) { BOOST_CHECK(count_twice(add_safely) == 2); }

BOOST_AUTO_TEST_CASE(Broken) {
  BOOST_CHECK_MESSAGE(count_twice(add_safely) == 3, "one too many"); // first
  BOOST_CHECK(count_twice(add_safely) == 4);                         // second
}

BOOST_AUTO_TEST_CASE(Flaky) {
  BOOST_REQUIRE_EQUAL(count_twice(add_in_two_steps), 2); // flaky
}
BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(Throws) { throw 7; }

BOOST_AUTO_TEST_CASE(Off, *boost::unit_test::disabled()) { BOOST_FAIL("off"); }

BOOST_AUTO_TEST_CASE(Expected, *boost::unit_test::expected_failures(1)) {
  BOOST_CHECK(count_twice(add_safely) == 5);
}
