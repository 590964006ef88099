cmake_minimum_required(VERSION 3.22)
project(sample NONE)
enable_testing()

# The tests build these once, and name them with -D.
add_test(NAME unit COMMAND ${GOOGLETEST} --gtest_filter=Counter.Plain:Counter.Safe:Counter.Flaky)
add_test(NAME discovered COMMAND ${GOOGLETEST} --gtest_filter=Counter.Skipped)
add_test(NAME stale COMMAND ${GOOGLETEST} --gtest_filter=Counter.Renamed)

add_test(NAME passes COMMAND ${PLAIN} status 0)
add_test(NAME fails COMMAND ${PLAIN} status 1)
add_test(NAME crashes COMMAND ${PLAIN} abort)
add_test(NAME deadlocks COMMAND ${PLAIN} stalls)
add_test(NAME flaky COMMAND ${PLAIN} returns)

add_test(NAME environment COMMAND ${PLAIN} expects COLOUR dark-red)
set_tests_properties(environment PROPERTIES ENVIRONMENT COLOUR=dark
                     ENVIRONMENT_MODIFICATION COLOUR=string_append:-red)
add_test(NAME wrapped COMMAND ${CMAKE_COMMAND} -E env COLOUR=blue ${PLAIN} expects COLOUR blue)
add_test(NAME folder COMMAND ${PLAIN} reads CMakeLists.txt WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
add_test(NAME script COMMAND sh -c "exec \"$0\" status 0" ${PLAIN})

add_test(NAME fails-as-expected COMMAND ${PLAIN} status 1)
add_test(NAME passes-unexpectedly COMMAND ${PLAIN} status 0)
set_tests_properties(fails-as-expected passes-unexpectedly PROPERTIES WILL_FAIL ON)
add_test(NAME skips COMMAND ${PLAIN} status 9)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 9)
add_test(NAME disabled COMMAND ${PLAIN} abort)
set_tests_properties(disabled PROPERTIES DISABLED ON)
add_test(NAME prints COMMAND ${PLAIN} prints)
set_tests_properties(prints PROPERTIES PASS_REGULAR_EXPRESSION "count is [2-9]")

add_test(NAME set-up COMMAND ${CMAKE_COMMAND} -E touch data)
add_test(NAME uses-fixture COMMAND ${PLAIN} reads data)
add_test(NAME clean-up COMMAND ${CMAKE_COMMAND} -E rm data)
set_tests_properties(set-up PROPERTIES FIXTURES_SETUP data)
set_tests_properties(uses-fixture PROPERTIES FIXTURES_REQUIRED data)
set_tests_properties(clean-up PROPERTIES FIXTURES_CLEANUP data)

add_test(NAME bad-set-up COMMAND ${CMAKE_COMMAND} -E false)
add_test(NAME uses-bad-fixture COMMAND ${PLAIN} status 0)
set_tests_properties(bad-set-up PROPERTIES FIXTURES_SETUP bad)
set_tests_properties(uses-bad-fixture PROPERTIES FIXTURES_REQUIRED bad)
add_test(NAME not-built COMMAND ${CMAKE_BINARY_DIR}/missing)
